#include <unistd.h>

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "engine/conversation.hpp"

namespace hexlm::cli {
namespace {

// The cache takes memory only as it fills, but its address space is reserved at the start.
constexpr int kMostDefaultContext = 32768;

/// From -p, -f or standard input. In a message, the line end that a shell or an editor adds is not meant.
std::string read_prompt(const Arguments& arguments, bool is_message) {
  if (arguments.prompt) return *arguments.prompt;
  std::string text = read_text(arguments.prompt_file.empty() ? "/dev/stdin" : arguments.prompt_file);
  if (is_message && text.ends_with('\n')) text.pop_back();
  return text;
}

std::vector<Message> opening_messages(const Arguments& arguments) {
  if (!arguments.system) return {};
  return {{"system", *arguments.system}};
}

Tokens encode_chat_file(const Arguments& arguments, const TextCodec& codec) {
  const std::string text = read_text(arguments.chat_file);
  std::vector<Message> messages = opening_messages(arguments);
  std::ranges::move(parse_messages(text, arguments.chat_file), std::back_inserter(messages));
  ChatOptions options = arguments.chat;
  options.tools_json = parse_tools(text, arguments.chat_file);
  return codec.encode_chat(messages, options);
}

Tokens encode_prompt(const Arguments& arguments, const TextCodec& codec) {
  if (!arguments.chat_file.empty()) return encode_chat_file(arguments, codec);
  const std::string text = read_prompt(arguments, !arguments.raw);
  if (arguments.raw) return codec.tokenizer().encode(text);
  if (text.empty()) throw Error("the prompt is empty").with_hint("give it with -p, -f or on standard input.");
  std::vector<Message> messages = opening_messages(arguments);
  messages.push_back({"user", text});
  return codec.encode_chat(messages, arguments.chat);
}

TextSink stream_to(const Arguments& arguments, Console& console) {
  if (arguments.json) return {};
  return [&console](std::string_view piece) { console.print(piece); };
}

void end_answer(const Arguments& arguments, Console& console, const Model& model, const Generation& answer) {
  const Json json = {{"prompt_ids", answer.prompt},
                     {"ids", answer.tokens},
                     {"logprobs", answer.logprobs},
                     {"text", answer.text},
                     {"finish_reason", name_of(answer.finish_reason)},
                     {"backend", model.backend()},
                     {"guessed", answer.guessed},
                     {"guessed_right", answer.guessed_right},
                     {"prefill_seconds", answer.prefill_seconds},
                     {"decode_seconds", answer.decode_seconds}};
  print_result(arguments, console, json, answer.text.ends_with('\n') ? "" : "\n");
}

void chat(const Arguments& arguments, Console& console, const Model& model, const TextCodec& codec, int context) {
  Conversation conversation(model, codec, context, opening_messages(arguments), arguments.chat);
  console.note("Ctrl-C stops an answer, and Ctrl-D ends the chat");
  while (true) {
    try {
      const std::optional<std::string> text = console.ask();
      if (!text) return;
      if (!text->empty()) {
        end_answer(arguments, console, model,
                   conversation.reply({"user", *text}, arguments.generate, stream_to(arguments, console), console));
      }
    } catch (const Error& error) {
      console.report(error);
    }
    console.resume();
    console.check_cancelled();
  }
}

}  // namespace

void run_command(const Arguments& arguments, Console& console) {
  check_sampling(arguments.generate.sampling);
  Source source(arguments.source, console);
  const TextCodec codec = source.codec();
  if (!arguments.raw) source.require_template(codec);
  const bool has_prompt = arguments.prompt || !arguments.prompt_file.empty() || !arguments.chat_file.empty();
  const bool chats = !has_prompt && !arguments.raw && ::isatty(STDIN_FILENO) == 1;
  const Tokens prompt = chats ? Tokens() : encode_prompt(arguments, codec);

  const std::optional<int> compiled = compiled_context(source, arguments.open.load);
  if (compiled && !chats) check_prompt(prompt, *compiled);  // before the simulator's long start
  ThreadPool pool(arguments.threads);
  const std::unique_ptr<Model> model = open_model(source, arguments.open, pool, console);
  const int context = arguments.context > 0 ? arguments.context : std::min(model->max_context(), kMostDefaultContext);
  if (context > model->graph().max_context) {
    throw Error("a context of {} tokens was asked for, but the model has {}", context, model->graph().max_context);
  }
  if (chats) return chat(arguments, console, *model, codec, context);

  GenerateOptions options = arguments.generate;
  if (arguments.raw) options.text_start = TextStart::Continuation;
  const Generation answer =
      generate(*model->start(context), codec, prompt, options, stream_to(arguments, console), console);
  end_answer(arguments, console, *model, answer);
  console.check_cancelled();
}

void tokenize_command(const Arguments& arguments, Console& console) {
  Source source(arguments.source, console);
  const TextCodec codec = source.codec();
  const bool is_chat = !arguments.chat_file.empty();
  if (is_chat) source.require_template(codec);
  const Tokens ids =
      is_chat ? encode_chat_file(arguments, codec) : codec.tokenizer().encode(read_prompt(arguments, false));
  std::string text;
  for (const Token id : ids) text += (text.empty() ? "" : " ") + std::to_string(id);
  print_result(arguments, console, {{"ids", ids}}, text + "\n");
}

}  // namespace hexlm::cli
