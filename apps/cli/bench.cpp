#include <nlohmann/json.hpp>
#include <random>

#include "api/bridge.hpp"
#include "cli/commands.hpp"
#include "cpu/cpu.hpp"
#include "cpu/products.hpp"
#include "image/image.hpp"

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
      throw Error("the benchmark needs {} tokens of context, but the model has {}", tokens_.size(), model.max_context())
          .with_hint("lower --prompt-tokens, -n or --depth.");
    }
    std::minstd_rand generator;
    for (Token& token : tokens_) token = static_cast<Token>(generator() % model.graph().output_width());
    sequence_ = model.start(static_cast<int>(tokens_.size()));
    sequence_->mark(Mark::Turn, arguments.depth);
    // One row more than the depth, so that every weight has been read once.
    sequence_->forward({.tokens = std::span(tokens_).first(arguments.depth + 1)}, console);
  }

  /// The median, in tokens a second, of `count` tokens fed `at_once`.
  double speed(const std::string& label, int count, int at_once) {
    if (count == 0) return 0;
    std::vector<double> speeds;
    const Burst clocks = sequence_->burst();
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

/// An op's ceiling is the time that its bytes or its arithmetic alone would take, whichever is longer.
void describe_profile(const CpuProfile& profile, const Ceilings& ceilings, Json& json, std::string& text) {
  double total = 0;
  for (const CpuProfile::Entry& entry : profile.entries()) total += entry.seconds;
  for (const auto& [name, calls, seconds, bytes, multiply_adds, in_floats, in_shorts] : profile.entries()) {
    if (calls == 0) continue;
    Json& item = json[std::string(name)] = {{"seconds", seconds}, {"bytes", bytes}, {"multiply_adds", multiply_adds}};
    text += fmt::format("  {:12} {:5.1f}%", name, 100 * seconds / total);
    if (bytes > 0) {
      const double reading = bytes / ceilings.bytes;
      const double computing = in_floats / ceilings.float_multiply_adds +
                               (multiply_adds - in_floats + in_shorts) / ceilings.integer_multiply_adds;
      item["share_of_ceiling"] = std::max(reading, computing) / seconds;
      text += fmt::format("  {:6.1f} GB/s  {:6.1f} G multiply-adds/s  {:3.0f}% of the {} ceiling",
                          bytes / seconds / 1e9, multiply_adds / seconds / 1e9,
                          100 * std::max(reading, computing) / seconds, reading > computing ? "memory" : "arithmetic");
    }
    text += "\n";
  }
}

void describe_events(const NpuProfile& profile, Json& json, std::string& text) {
  for (const auto& [graphs, sums] : profile) {
    json[graphs] = sums;
    text += fmt::format("  {}, summed over {} launches\n", graphs, sums.at("launches"));
    for (const auto& [label, sum] : sums) {
      if (label != "launches") text += fmt::format("    {:12}  {}\n", sum, label);
    }
  }
}

/// The median time from pixels to embeddings.
void time_images(const Vision& vision, const Arguments& arguments, Console& console, Json& json, std::string& text) {
  vision.tower(console);
  for (const std::string& file : arguments.images) {
    const Image image = read_image(file);
    std::vector<double> times;
    const ImageLayout layout = vision.prepare(image, arguments.chat.max_image_tokens, console)->layout();
    while (std::ssize(times) < arguments.repeats) {
      const Stopwatch watch;
      for (const Image& tile : cut_into_tiles(image, layout, vision.settings())) vision.encode(tile, console);
      times.push_back(watch.seconds());
    }
    std::ranges::sort(times);
    const double seconds = times[times.size() / 2];
    json["images"].push_back(
        {{"file", file}, {"tiles", layout.tiles()}, {"tokens", layout.tokens()}, {"seconds", seconds}});
    text += fmt::format("image   {:5} tokens  {:8.3f} s for {} tiles of {}\n", layout.tokens(), seconds, layout.tiles(),
                        file);
  }
}

}  // namespace

void bench_command(const Arguments& arguments, Console& console) {
  CpuProfile profile;
  NpuProfile events;
  LoadOptions options = load_options_of(arguments.load);
  if (arguments.profile) {
    options.cpu.profile = &profile;
    options.npu_profile = &events;
  }
  Engine engine(find_supplier(arguments.model, arguments.load, console), options, arguments.load.threads, console);
  ThreadPool& pool = engine.pool();
  const Model* model = &engine.model(console);
  Timer timer(*model, arguments, console);

  Json json = {{"backend", model->backend()},
               {"instruction_set", instruction_set()},
               {"threads", pool.size()},
               {"depth", arguments.depth},
               {"prompt_tokens", arguments.prompt_tokens},
               {"decode_tokens", arguments.decode_tokens}};
  std::string text = fmt::format("{}, {}, {} threads, after {} tokens\n", model->backend(), instruction_set(),
                                 pool.size(), arguments.depth);
  if (options.needs_qnn() && npu_is_simulated()) console.note("these are the simulator's times, and no phone's");
  const bool profiles_cpu = arguments.profile && (model->backend() == "cpu" || model->backend() == "hybrid");
  const Ceilings ceilings = profiles_cpu ? measure_ceilings(pool) : Ceilings();
  if (profiles_cpu) {
    json["ceilings"] = {{"bytes", ceilings.bytes},
                        {"integer_multiply_adds", ceilings.integer_multiply_adds},
                        {"float_multiply_adds", ceilings.float_multiply_adds}};
    text += fmt::format("ceilings: {:.1f} GB/s; {:.0f} G multiply-adds/s in int8, {:.0f} G in float\n",
                        ceilings.bytes / 1e9, ceilings.integer_multiply_adds / 1e9, ceilings.float_multiply_adds / 1e9);
  }
  const auto measure = [&](const std::string& phase, int count, int at_once) {
    profile = {};
    events.clear();
    const double speed = timer.speed(phase, count, at_once);
    json[phase + "_tps"] = count == 0 ? Json() : Json(speed);
    if (count == 0) return;
    text += fmt::format("{:7} {:5} tokens  {:8.1f} a second\n", phase, count, speed);
    if (profiles_cpu) describe_profile(profile, ceilings, json["profile"][phase], text);
    if (!events.empty()) describe_events(events, json["profile"][phase], text);
  };
  measure("prefill", arguments.prompt_tokens, arguments.prompt_tokens);
  measure("decode", arguments.decode_tokens, 1);
  if (!arguments.images.empty()) {
    profile = {};
    time_images(engine.vision(console), arguments, console, json, text);
    if (profiles_cpu) describe_profile(profile, ceilings, json["profile"]["images"], text);
  }
  print_result(arguments, console, json, text);
}

}  // namespace hexlm::cli
