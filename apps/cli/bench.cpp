#include <nlohmann/json.hpp>
#include <random>

#include "cli/commands.hpp"
#include "cpu/products.hpp"

namespace hexlm::cli {
namespace {

/// Times one phase after `depth` tokens of context. The tokens are random, as llama-bench's are.
class Timer {
 public:
  Timer(const Model& model, const Arguments& arguments, Console& console)
      : arguments_(arguments),
        console_(console),
        tokens_(arguments.depth + std::max({arguments.prompt_tokens, arguments.decode_tokens, 1})) {
    if (std::ssize(tokens_) > model.max_context()) {
      throw Error("the benchmark needs {} tokens of context, but the model has {}", tokens_.size(),
                  model.max_context());
    }
    std::minstd_rand generator;
    for (Token& token : tokens_) token = static_cast<Token>(generator() % model.graph().vocabulary());
    sequence_ = model.start(static_cast<int>(tokens_.size()));
    // One row more than the depth, so that every weight has been read once.
    sequence_->forward({.tokens = std::span(tokens_).first(arguments.depth + 1)}, console);
  }

  /// The median, in tokens a second, of `count` tokens fed `at_once`.
  double speed(const std::string& label, int count, int at_once) {
    if (count == 0) return 0;
    std::vector<double> speeds;
    Progress progress(console_, label, arguments_.repeats);
    while (std::ssize(speeds) < arguments_.repeats) {
      sequence_->truncate(arguments_.depth);
      const Stopwatch watch;
      for (int done = 0; done < count; done += at_once) {
        sequence_->forward({.tokens = std::span(tokens_).subspan(arguments_.depth + done, at_once)});
        console_.check_cancelled();
      }
      speeds.push_back(count / watch.seconds());
      progress.advance();
    }
    std::ranges::sort(speeds);
    return speeds[speeds.size() / 2];
  }

 private:
  const Arguments& arguments_;
  Console& console_;
  Tokens tokens_;
  std::unique_ptr<Sequence> sequence_;
};

void describe_profile(const CpuProfile& profile, Json& json, std::string& text) {
  double total = 0;
  for (const CpuProfile::Entry& entry : profile.entries()) total += entry.seconds;
  for (const CpuProfile::Entry& entry : profile.entries()) {
    if (entry.calls == 0) continue;
    json[std::string(entry.name)] = {
        {"seconds", entry.seconds}, {"bytes", entry.bytes}, {"multiply_adds", entry.multiply_adds}};
    text += fmt::format("  {:12} {:5.1f}%  {:6.1f} GB/s  {:6.1f} G multiply-adds/s\n", entry.name,
                        100 * entry.seconds / total, entry.bytes / entry.seconds / 1e9,
                        entry.multiply_adds / entry.seconds / 1e9);
  }
}

}  // namespace

void bench_command(const Arguments& arguments, Console& console) {
  Source source(arguments.source, console);
  ThreadPool pool(arguments.threads);
  CpuProfile profile;
  OpenOptions options = arguments.open;
  if (arguments.profile) options.load.cpu.profile = &profile;
  const std::unique_ptr<Model> model = open_model(source, options, pool, console);
  Timer timer(*model, arguments, console);

  Json json = {{"backend", model->backend()},
               {"instruction_set", instruction_set()},
               {"threads", pool.size()},
               {"depth", arguments.depth}};
  std::string text = fmt::format("{}, {}, {} threads, after {} tokens\n", model->backend(), instruction_set(),
                                 pool.size(), arguments.depth);
  const auto measure = [&](const std::string& phase, int count, int at_once) {
    profile = {};
    const double speed = timer.speed(phase, count, at_once);
    json[phase + "_tps"] = count == 0 ? Json() : Json(speed);
    if (count == 0) return;
    text += fmt::format("{:7} {:5} tokens  {:8.1f} a second\n", phase, count, speed);
    if (arguments.profile) describe_profile(profile, json["profile"][phase], text);
  };
  measure("prefill", arguments.prompt_tokens, arguments.prompt_tokens);
  measure("decode", arguments.decode_tokens, 1);
  print_result(arguments, console, json, text);
}

}  // namespace hexlm::cli
