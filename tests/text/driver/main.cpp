// Our side of tools/compare_text.py. Loads the codec of a folder, and answers each line of JSON on standard input
// with one on standard output.
#include <ctime>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "text/answer/stream.hpp"
#include "text/codec.hpp"

namespace hexlm {
namespace {

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

Json encode(const Tokenizer& tokenizer, const Json& request) {
  const EncodeOptions options{request.value("parse_special", true), request.value("add_special", true)};
  const double start = cpu_seconds();
  const Tokens ids = tokenizer.encode(request.at("text").get_ref<const std::string&>(), options);
  const double seconds = cpu_seconds() - start;
  return {{"ids", ids}, {"seconds", seconds}};
}

Json decode(const Tokenizer& tokenizer, const Tokens& ids) {
  TextStream stream(tokenizer);
  std::string streamed;
  for (const Token id : ids) streamed += stream.push(id);
  streamed += stream.finish();
  return {{"text", tokenizer.decode(ids)}, {"with_special", tokenizer.decode(ids, true)}, {"streamed", streamed}};
}

/// Reads the messages and tools from the line itself, as the order of their keys shows in a prompt.
Json chat(const TextCodec& codec, const Json& request, std::string_view line) {
  ChatOptions options{.add_generation_prompt = request.at("add_generation_prompt"),
                      .tools_json = parse_tools(line, "the request"),
                      .parse_special_in_messages = request.value("parse_special", false)};
  if (request.contains("enable_thinking")) options.thinking = request.at("enable_thinking").get<bool>();
  const std::vector<Message> messages = parse_messages(line, "the request");
  return {{"text", codec.render_chat(messages, options)}, {"ids", codec.encode_chat(messages, options)}};
}

Json answer(const fs::path& folder, const TextCodec& codec, std::string_view line) {
  try {
    const Json request = parse_json(line, "the request");
    if (request.contains("text")) return encode(codec.tokenizer(), request);
    if (request.contains("ids")) return decode(codec.tokenizer(), request.at("ids").get<Tokens>());
    if (request.contains("messages")) return chat(codec, request, line);
    if (request.contains("save")) return {{"files", codec.save(request.at("save").get<std::string>())}};
    const double start = cpu_seconds();
    TextCodec::load(folder);
    return {{"seconds", cpu_seconds() - start}};
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace
}  // namespace hexlm

int main(int argc, char** argv) try {
  if (argc != 2) throw hexlm::Error("usage: text_driver FOLDER");
  const auto codec = hexlm::TextCodec::load(argv[1]);
  for (std::string line; std::getline(std::cin, line);) std::cout << hexlm::answer(argv[1], codec, line) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
