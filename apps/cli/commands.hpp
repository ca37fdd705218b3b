#pragma once

#include <optional>
#include <string>

#include "base/json.hpp"
#include "cli/console.hpp"
#include "engine/generate.hpp"
#include "toolchain/compile.hpp"
#include "toolchain/open.hpp"

namespace hexlm::cli {

/// All that a command line can say. Each command reads its own part.
struct Arguments {
  void (*command)(const Arguments&, Console&) = nullptr;
  SourceOptions source;
  OpenOptions open;
  int threads = 0;
  bool json = false;

  // run, tokenize
  std::optional<std::string> prompt;
  std::string prompt_file;
  std::string chat_file;
  std::optional<std::string> system;
  std::vector<std::string> images;
  int max_image_tokens = 0;
  bool raw = false;
  int context = 0;
  ChatOptions chat;
  GenerateOptions generate;

  // quantize, plan, compile
  CompileOptions compile;
  bool has_quantize_options = false;
  std::string aot_config;
  bool plan_estimates = false;

  // eval
  std::string text_file;
  std::string reference;
  int windows = 0;
  int window_rows = 512;
  bool by_tensor = false;

  // bench
  int prompt_tokens = 512;
  int decode_tokens = 128;
  int depth = 0;
  int repeats = 3;
  bool profile = false;

  // inspect
  bool print_graph = false;
  bool of_tower = false;
  std::optional<Pass> after;
};

/// Nothing if the help or the version was asked for, and has been printed. Throws an Error of kind Usage.
std::optional<Arguments> parse_arguments(int count, const char* const* words, Console& console);

void run_command(const Arguments& arguments, Console& console);
void tokenize_command(const Arguments& arguments, Console& console);
void quantize_command(const Arguments& arguments, Console& console);
void plan_command(const Arguments& arguments, Console& console);
void compile_command(const Arguments& arguments, Console& console);
void verify_command(const Arguments& arguments, Console& console);
void eval_command(const Arguments& arguments, Console& console);
void bench_command(const Arguments& arguments, Console& console);
void inspect_command(const Arguments& arguments, Console& console);

/// With the SoC from --soc, or from the settings file of mllm's compiler. A package takes no option of `quantize`.
CompileOptions compile_options(const Arguments& arguments, const Package* package, Console& console);

/// Lines on the cycles a token, if they were estimated.
std::string describe_cycles(const Estimate& estimate);

/// For a KL divergence that was measured on the CPU.
void note_unmeasured_activations(const Graph& graph, Console& console);

/// The JSON on one line with --json, and else the text.
inline void print_result(const Arguments& arguments, Console& console, const Json& json, std::string_view text) {
  console.print(arguments.json ? format_json(json, -1) + "\n" : std::string(text));
}

}  // namespace hexlm::cli
