#pragma once

#include "cli/commands.hpp"
#include "deploy/ai_packs.hpp"
#include "deploy/deploy.hpp"
#include "library/tools.hpp"
#include "toolchain/compile.hpp"

namespace hexlm::cli {

/// With what the commands of a PC take.
struct ToolArguments : Arguments {
  SourceOptions source() const { return source_options_of(model, load); }
  OpenOptions open() const { return open_options_of(load); }
  TaskOptions task() const {
    TaskOptions options = compile.task;
    options.thinking = reply.thinking;
    options.max_image_tokens = chat.max_image_tokens;
    return options;
  }

  // quantize, plan, compile; and for eval the task and the reference
  CompileOptions compile;
  std::string aot_config;
  bool plan_estimates = false;

  // eval
  std::string text_file;
  int windows = 0;
  int window_rows = 512;
  bool by_tensor = false;

  // inspect
  bool print_graph = false;
  bool of_tower = false;
  std::optional<Pass> after;
  std::optional<LoweringPass> after_lowering;

  deploy::Options deploy;
  fs::path deploy_folder;
  std::optional<std::string> packs_name;
  int64_t pack_bytes = deploy::kMostPackBytes;
};

void quantize_command(const ToolArguments& arguments, Console& console);
void plan_command(const ToolArguments& arguments, Console& console);
void compile_command(const ToolArguments& arguments, Console& console);
void deploy_command(const ToolArguments& arguments, Console& console);
void eval_command(const ToolArguments& arguments, Console& console);
void inspect_command(const ToolArguments& arguments, Console& console);

/// With the SoC from --soc, or from the settings file of mllm's compiler.
CompileOptions compile_options(const ToolArguments& arguments, Console& console);

/// Lines on the cycles a token, if they were estimated.
std::string describe_cycles(const Estimate& estimate);

}  // namespace hexlm::cli
