#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/strings.hpp"
#include "cli/commands.hpp"
#include "engine/conversation.hpp"
#include "image/decode.hpp"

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

std::vector<Image> read_images(const std::vector<std::string>& files) {
  std::vector<Image> images;
  images.reserve(files.size());
  for (const std::string& file : files) images.push_back(read_image(file));
  return images;
}

Pictures prepare_all(const Vision* vision, std::vector<Image> images, const Arguments& arguments, Console& console) {
  Pictures pictures;
  for (Image& image : images)
    pictures.push_back(vision->prepare(std::move(image), arguments.max_image_tokens, console));
  return pictures;
}

/// A prompt whose images have been read, but not yet laid out.
struct Question {
  Tokens tokens;
  std::vector<Image> images;

  Prompt lay_out(const Vision* vision, const Arguments& arguments, const TextCodec& codec, Console& console) && {
    return {tokens, prepare_all(vision, std::move(images), arguments, console), codec.tokenizer()};
  }
};

/// A part that names no image takes the next --image. Paths count from the file's folder.
Question read_chat_file(const Arguments& arguments, const TextCodec& codec) {
  const std::string text = read_text(arguments.chat_file);
  std::vector<Message> messages = opening_messages(arguments);
  std::ranges::move(parse_messages(text, arguments.chat_file), std::back_inserter(messages));
  Question question;
  size_t unnamed = 0;
  for (Message& message : messages) {
    for (const std::string& source : take_image_sources(message)) {
      if (source.starts_with("http://") || source.starts_with("https://"))
        throw Error("{} names the image {}, but hexlm opens no URLs", arguments.chat_file, source)
            .with_hint("download it, and name the file.");
      if (source.starts_with("data:")) {
        question.images.push_back(decode_image(read_data_url(source)));
      } else if (!source.empty()) {
        question.images.push_back(read_image(fs::path(arguments.chat_file).parent_path() /
                                             source.substr(source.starts_with("file://") ? 7 : 0)));
      } else if (++unnamed <= arguments.images.size()) {
        question.images.push_back(read_image(arguments.images[unnamed - 1]));
      }
    }
  }
  if (unnamed != arguments.images.size()) {
    throw Error("{} has {} image parts that name no file, but --image gives {}", arguments.chat_file, unnamed,
                arguments.images.size())
        .with_kind(ErrorKind::Usage);
  }
  ChatOptions options = arguments.chat;
  options.tools_json = parse_tools(text, arguments.chat_file);
  question.tokens = codec.encode_chat(messages, options);
  return question;
}

Question read_question(const Arguments& arguments, const TextCodec& codec, bool raw) {
  if (!arguments.chat_file.empty()) return read_chat_file(arguments, codec);
  const std::string text = read_prompt(arguments, !raw);
  if (raw) return {codec.tokenizer().encode(text), read_images(arguments.images)};
  if (text.empty() && arguments.images.empty())
    throw Error("the prompt is empty").with_hint("give it with -p, -f or on standard input.");
  std::vector<Message> messages = opening_messages(arguments);
  messages.push_back(message_with_images(text, static_cast<int>(arguments.images.size())));
  return {codec.encode_chat(messages, arguments.chat), read_images(arguments.images)};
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
                     {"images_encoded", answer.images_encoded},
                     {"guessed", answer.guessed},
                     {"guessed_right", answer.guessed_right},
                     {"prefill_seconds", answer.prefill_seconds},
                     {"decode_seconds", answer.decode_seconds}};
  print_result(arguments, console, json, answer.text.ends_with('\n') ? "" : "\n");
}

void chat(const Arguments& arguments, Console& console, const Model& model, const Vision* vision,
          const TextCodec& codec, int context) {
  constexpr std::string_view kShow = "/image ";
  Conversation conversation(model, codec, context, opening_messages(arguments), arguments.chat);
  Pictures waiting = prepare_all(vision, read_images(arguments.images), arguments, console);
  console.note(fmt::format("{}Ctrl-C stops an answer, and Ctrl-D ends the chat",
                           vision != nullptr ? "/image FILE adds a picture to the next message, " : ""));
  while (true) {
    try {
      const std::optional<std::string> text = console.ask();
      if (!text) return;
      if (vision != nullptr && text->starts_with(kShow)) {
        waiting.push_back(vision->prepare(read_image(text->substr(kShow.size())), arguments.max_image_tokens, console));
      } else if (!text->empty()) {
        const Message message = message_with_images(*text, static_cast<int>(waiting.size()));
        end_answer(arguments, console, model,
                   conversation.reply(message, arguments.generate, stream_to(arguments, console), console,
                                      std::exchange(waiting, {})));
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
  if (!arguments.images.empty()) source.require_vision();
  Question question = chats ? Question() : read_question(arguments, codec, arguments.raw);

  const std::optional<int> compiled = compiled_context(source, arguments.open.load);
  if (compiled && !chats) check_prompt(question.tokens, *compiled);  // before the simulator's long start
  ThreadPool pool(arguments.threads);
  const std::unique_ptr<Model> model = open_model(source, arguments.open, pool, console);
  const int context = arguments.context > 0 ? arguments.context : std::min(model->max_context(), kMostDefaultContext);
  if (context > model->graph().max_context) {
    throw Error("a context of {} tokens was asked for, but the model has {}", context, model->graph().max_context);
  }
  std::unique_ptr<const Vision> vision;
  if (!question.images.empty() || (chats && source.image_settings()))
    vision = open_vision(source, arguments.open, *model, pool);
  if (chats) return chat(arguments, console, *model, vision.get(), codec, context);
  const Prompt prompt = std::move(question).lay_out(vision.get(), arguments, codec, console);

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
  if (!arguments.images.empty()) source.require_vision();
  Question question = read_question(arguments, codec, /*raw=*/arguments.images.empty());
  ThreadPool pool(1);
  std::optional<Vision> vision;
  if (!question.images.empty()) vision.emplace(source.require_vision(), nullptr, pool);
  const Tokens ids = std::move(question).lay_out(vision ? &*vision : nullptr, arguments, codec, console).tokens;
  std::string text;
  for (const Token id : ids) text += (text.empty() ? "" : " ") + std::to_string(id);
  print_result(arguments, console, {{"ids", ids}}, text + "\n");
}

}  // namespace hexlm::cli
