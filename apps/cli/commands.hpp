#pragma once

#include <hexlm/hexlm.hpp>
#include <set>

#include "base/json.hpp"
#include "cli/console.hpp"
#include "server/server.hpp"

namespace hexlm::cli {

/// All that a command line can say to the runtime's commands. Each reads its own part.
struct Arguments {
  std::function<void(Console&)> command;
  std::string model;
  api::LoadOptions load;
  bool json = false;

  // run, tokenize
  std::optional<std::string> prompt;
  std::string prompt_file;
  std::string chat_file;
  std::optional<std::string> system;
  std::vector<std::string> images;
  std::optional<std::string> schema;
  bool raw = false;
  std::string load_file;
  std::string save_file;
  api::ChatOptions chat;
  api::ReplyOptions reply;
  bool takes_model_sampling = false;
  std::set<std::string> given_sampling;  // the flags, which count more than that

  // embed
  std::vector<std::string> texts;
  api::EmbedOptions embed;

  bool checks_only_hashes = false;  // verify

  // bench
  int prompt_tokens = 512;
  int decode_tokens = 128;
  int depth = 0;
  int repeats = 3;
  bool profile = false;

  server::Settings server;
};

/// Null if the help or the version was asked for, and has been printed. Throws an Error of kind Usage.
std::shared_ptr<Arguments> parse_arguments(int count, const char* const* words, Console& console);

/// With the model's own sampling, if that was asked for.
api::ReplyOptions reply_options(const api::Model& model, const Arguments& arguments);

void run_command(const Arguments& arguments, Console& console);
void tokenize_command(const Arguments& arguments, Console& console);
void embed_command(const Arguments& arguments, Console& console);
void serve_command(const Arguments& arguments, Console& console);
void verify_command(const Arguments& arguments, Console& console);
void bench_command(const Arguments& arguments, Console& console);
void inspect_binary(const Arguments& arguments, Console& console);

/// The JSON on one line with --json, and else the text.
inline void print_result(const Arguments& arguments, Console& console, const Json& json, std::string_view text) {
  console.print(arguments.json ? format_json(json, -1) + "\n" : std::string(text));
}

}  // namespace hexlm::cli
