#include "verify/gates/emulation.hpp"

#include "base/steps.hpp"
#include "cpu/cpu.hpp"
#include "engine/generate.hpp"
#include "engine/vision.hpp"
#include "npu/emulator.hpp"
#include "npu/runner.hpp"
#include "verify/gates/lowering_check.hpp"
#include "verify/gates/passages.hpp"
#include "verify/scoring/score.hpp"

namespace hexlm {
namespace {

/// They come before the checks, since those of a faulty build are the most telling.
std::vector<SampleAnswer> side_by_side(const Emulation& at, const TextCodec& codec, Reporter& reporter) {
  const auto emulator = std::make_shared<Emulator>(at.lowered.graphs, at.graph.weights, at.pool);
  const std::unique_ptr<Model> model =
      make_program_model("emulator", at.graph, at.lowered.program, emulator, nullptr, &at.pool);
  const Tokenizer& tokenizer = codec.tokenizer();
  std::vector<Reference::Answer> emulated;
  try {
    emulated = answer_samples(*model, codec, reporter);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) throw;
    return {{.emulated = fmt::format("(no answer: {})", error.what())}};
  }
  std::vector<SampleAnswer> answers;
  for (const SamplePrompt& prompt : sample_prompts(codec)) {
    const auto text_in = [&](const std::vector<Reference::Answer>& all) {
      const auto found = std::ranges::find(all, prompt.tokens, &Reference::Answer::prompt);
      return found == all.end() ? "(none)" : tokenizer.decode(found->tokens);
    };
    answers.push_back({prompt.text, at.reference ? text_in(at.reference->answers) : "(none)", text_in(emulated)});
  }
  return answers;
}

/// Each sets `result` before it may throw, so that the report has it. The evidence begins with `when`.
struct DivergenceGates {
  const Model& emulator;
  const Model& cpu;
  const Recipe& recipe;
  const Report& report;

  void require_near_float(const Recording& in_float, std::optional<Agreement>& result, std::string_view when,
                          Reporter& reporter) const {
    const Agreement& found = result.emplace(in_float.compare(emulator, reporter));
    if (found.kl <= report.max_kl) return;
    const double of_weights = in_float.compare(cpu, reporter).kl;
    const std::string evidence = fmt::format(
        "{}the emulator's KL divergence from the float model is {:.4f}, above the limit of {}; the weights alone cause "
        "{:.4f}",
        when, found.kl, report.max_kl, of_weights);
    if (2 * of_weights <= found.kl) blame_ranges(report.ops, evidence, "--max-kl");
    throw FaultFound(blame_weights(report.weights, recipe, evidence));
  }

  void require_near_cpu(const Recording& on_cpu, std::optional<double>& result, std::string_view when,
                        Reporter& reporter) const {
    const Agreement agreement = on_cpu.compare(emulator, reporter);
    result = agreement.kl;
    const auto require = [&](const char* what, double kl, double limit) {
      if (kl <= limit) return;
      const bool is_tightened = report.max_kl < Report::kDefaultMaxKl;
      blame_ranges(
          report.ops,
          fmt::format(
              "{}on the same weights, the emulator's {}KL divergence from the CPU is {:.4f}, above the limit of {}{}",
              when, what, kl, limit, is_tightened ? ", which --max-kl has lowered" : ""),
          is_tightened ? "--max-kl" : "");
    };
    require("", agreement.kl, report.max_kl_from_cpu());
    require("median ", agreement.median_kl, report.max_median_kl_from_cpu());
  }
};

/// How the embeddings of a tower or an embedder are compared, and what a fault says of them.
struct CosineCheck {
  std::string_view outputs;
  std::string_view of_float;
  std::string_view remedy;
  std::function<double(const Model& model)> with_float;
  std::function<double(const Model& model, const Model& cpu)> with_cpu;
};

/// Of the output that is furthest off: side by side, a loud one would hide a quiet one.
double least_mean_cosine(const Graph& tower, const Matrix& found, const Matrix& expected) {
  double least = mean_cosine(found, expected);
  for (int output = 0, first = 0; output < std::ssize(tower.outputs); first += tower.output_width(output++)) {
    const auto own = [&](const Matrix& all) { return all.block(0, all.rows, first, tower.output_width(output)); };
    least = std::min(least, mean_cosine(own(found), own(expected)));
  }
  return least;
}

Samples check_cosines(const Emulation& at, const CosineCheck& check, Report& report) {
  OpLedger ledger(report.ops, at.recipe);
  const auto sampler = std::make_shared<LaunchSampler>(make_checked_emulator(at.graph, at.lowered, ledger, at.pool));
  const std::unique_ptr<Model> emulator =
      make_program_model("emulator", at.graph, at.lowered.program, sampler, nullptr, &at.pool);
  const std::unique_ptr<Model> cpu = make_cpu_model(at.graph, at.pool, {.float_activations = true});
  const auto evidence = [&](std::string_view other, double cosine) {
    return fmt::format("the emulator's {} have a mean cosine of {:.4f} with {}, below the limit of {}", check.outputs,
                       cosine, other, report.min_cosine);
  };

  if (at.reference && !(report.cosine.emplace(check.with_float(*emulator)) >= report.min_cosine)) {
    const double of_weights = check.with_float(*cpu);
    const std::string found =
        fmt::format("{}; the weights alone give {:.4f}", evidence(check.of_float, *report.cosine), of_weights);
    if (2 * (1 - of_weights) <= 1 - *report.cosine) blame_ranges(report.ops, found, "--min-cosine");
    Fault fault = blame_weights(report.weights, at.recipe, found);
    fault.remedy =
        fmt::format("compile the checkpoint again with --method gptq, {}; or lower --min-cosine.", check.remedy);
    throw FaultFound(fault);
  }
  const double cosine = report.cosine_with_cpu.emplace(check.with_cpu(*emulator, *cpu));
  if (!(cosine >= report.min_cosine))
    blame_ranges(report.ops, evidence("the CPU's on the same weights", cosine), "--min-cosine");
  return sampler->take();
}

}  // namespace

std::vector<Reference::Answer> answer_samples(const Model& model, const TextCodec& codec, Reporter& reporter) {
  constexpr int kAnswerTokens = 24;
  std::vector<Reference::Answer> answers;
  const std::vector<SamplePrompt> prompts = sample_prompts(codec);
  Progress progress(reporter, "writing sample answers", std::ssize(prompts));
  for (const SamplePrompt& prompt : prompts) {
    const int rows = static_cast<int>(prompt.tokens.size());
    if (const int count = std::min(kAnswerTokens, model.max_context() - rows); count > 0) {
      const GenerateOptions greedy = {.max_tokens = count, .sampling = {.temperature = 0}};
      answers.push_back(
          {prompt.tokens, generate(*model.start(rows + count), codec, prompt.tokens, greedy, {}, reporter).tokens});
    }
    progress.advance();
  }
  return answers;
}

Samples Emulation::run_text(const TextCodec& codec, const Script& pictures, int length, Report& report) const {
  const double rows = length;  // times are in that of a row on the CPU
  Steps steps(reporter, {500, 1000, rows, 2 * rows});
  report.answers = side_by_side(*this, codec, steps);
  steps.next();
  OpLedger ledger(report.ops, recipe);
  const auto sampler = std::make_shared<LaunchSampler>(make_checked_emulator(graph, lowered, ledger, pool));
  const std::unique_ptr<Model> emulator =
      make_program_model("emulator", graph, lowered.program, sampler, nullptr, &pool);
  const std::unique_ptr<Model> cpu = make_cpu_model(graph, pool, {.float_activations = true});
  const DivergenceGates gates = {*emulator, *cpu, recipe, report};
  if (reference) gates.require_near_float(reference->logits, report.with_float, "", steps);
  report.adapters.clear();
  for (AdapterId id = 0; id < std::ssize(graph.adapters); ++id) {
    const std::string with = fmt::format("with the adapter {}, ", graph.adapters[id].name);
    std::optional<Agreement> with_float;
    std::optional<double> kl_from_cpu;
    if (reference) gates.require_near_float(reference->adapters.at(id), with_float, with, steps);
    const Recording on_cpu = Recording::make(*cpu, with_adapter(id, reference_script(codec, length)), steps);
    gates.require_near_cpu(on_cpu, kl_from_cpu, with, steps);
    report.adapters.push_back({graph.adapters[id].name, with_float ? with_float->kl : -1, kl_from_cpu.value()});
  }
  Script script = with_adapter(kAdaptersInTurn, context_script(codec, lowered.program, length));
  script.insert(script.begin(), pictures.begin(), pictures.end());
  steps.next();
  const Recording on_cpu = Recording::make(*cpu, script, steps);
  steps.next();
  gates.require_near_cpu(on_cpu, report.kl_from_cpu, "", steps);
  return sampler->take();
}

Samples Emulation::run_tower(const ImageSettings& images, const Script& tiles, Report& report) const {
  const auto with_float = [&](const Model& model) {
    return least_mean_cosine(graph,
                             embed_tiles(model, {feed_of_tile(graph, passage_of(*reference, &images))}, reporter),
                             reference->embeddings);
  };
  const auto with_cpu = [&](const Model& model, const Model& cpu) {
    return least_mean_cosine(graph, embed_tiles(model, tiles, reporter), embed_tiles(cpu, tiles, reporter));
  };
  return check_cosines(*this,
                       {"image embeddings", "the float tower's",
                        R"(int8 "vision_weights", and photos as --calibration)", with_float, with_cpu},
                       report);
}

Samples Emulation::run_embedder(const TextCodec& codec, int length, Report& report) const {
  const auto with_float = [&](const Model& model) { return reference->logits.compare(model, reporter).cosine; };
  const auto with_cpu = [&](const Model& model, const Model& cpu) {
    return Recording::make(cpu, context_script(codec, lowered.program, length), reporter)
        .compare(model, reporter)
        .cosine;
  };
  return check_cosines(*this,
                       {"embeddings", "the float model's", "--recipe w8a16, and texts of your own as --calibration",
                        with_float, with_cpu},
                       report);
}

}  // namespace hexlm
