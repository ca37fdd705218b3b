#include "cli/syntax.hpp"

#include "engine/load/load.hpp"
namespace hexlm::cli {

constexpr int kMostTokens = 1 << 24;

CLI::Option* add_count(CLI::App& app, const std::string& name, int& target, int least, const std::string& help) {
  return app.add_option(name, target, help)->check(CLI::Range(least, kMostTokens).description(""))->type_name("N");
}

CLI::Option* add_size(CLI::App& app, const std::string& name, int64_t& bytes, const std::string& help) {
  return app.add_option(name, bytes, help)
      ->transform(CLI::AsSizeValue(true).description(""))
      ->check(CLI::Range(int64_t{1}, int64_t{1} << 40).description(""))
      ->type_name("SIZE");
}

void Syntax::declare_runtime_commands() {
  const auto with = [&](auto action) { return std::bind_front(action, std::cref(a_)); };
  run(command("run", "Answer a prompt, or chat", with(run_command)));
  embed(command("embed", "Print an embedder's vector for each text", with(embed_command)));
  serve(command("serve", "Answer OpenAI's clients over HTTP", with(serve_command)));
  verify(package_command("verify", "Check a package's hashes and replay its probes", with(verify_command)));
  bench(command("bench", "Time prefill and decode", with(bench_command)));
  prompt(command("tokenize", "Print the token ids of a text or a chat", with(tokenize_command)),
         "The text; special tokens in it count as such");
}

CLI::App& Syntax::package_command(const std::string& name, const std::string& help,
                                  std::function<void(Console&)> action) {
  CLI::App& app = *app_.add_subcommand(name, help);
  app.callback([&a = a_, action = std::move(action)] { a.command = action; });
  app.add_option("MODEL,-m,--model", a_.model, "A package")->required();
  app.add_option("--threads", a_.load.threads, "By default, one for each core but a phone's little ones")
      ->check(CLI::Range(1, 1024).description(""))
      ->type_name("N");
  app.add_flag("--json", a_.json, "Print the result as JSON");
  return app;
}

CLI::App& Syntax::command(const std::string& name, const std::string& help, std::function<void(Console&)> action) {
  CLI::App& app = package_command(name, help, std::move(action));
  app.add_option("--user-token", a_.load.user_tokens,
                 "A special token that counts in messages and shows in answers; may be repeated")
      ->allow_extra_args(false)
      ->type_name("TOKEN");
  if (!takes_checkpoints_) return app;
  app.get_option("--model")->description("A hub id, checkpoint folder, LoRA adapter, package or .mllm file");
  const std::string group = "For adapters and .mllm files";
  app.add_option("--base", a_.load.base, "An adapter's base model, in place of the one that it names")->group(group);
  app.add_option("-c,--config", a_.load.config, "An .mllm file's config.json")->group(group);
  app.add_option("-t,--tokenizer", a_.load.tokenizer, "An .mllm file's tokenizer.json")->group(group);
  app.add_option("--like", a_.load.like,
                 "A hub id or folder that lends an .mllm file its chat template and image settings")
      ->group(group);
  return app;
}

void Syntax::backend(CLI::App& app) {
  if (takes_checkpoints_) {
    app.add_option("--weights", a_.load.weights,
                   "For a checkpoint: the reference, near lossless (default), or plain 4-bit rounding")
        ->check(CLI::IsMember({"float", "w8", "w4"}));
  }
  app.add_option("--backend", a_.load.backend,
                 "hybrid reads prompts on npu and generates on cpu. On a PC, auto (default) is cpu, and npu is "
                 "Qualcomm's simulator")
      ->check(CLI::IsMember(kBackends.names()));
  app.add_option("--soc", a_.load.soc, "Whose build the emulator or the simulator runs; by default the first");
  add_count(app, "--chunk,--ar_len", a_.load.chunk, 1, "Rows that the CPU runs at once; results do not depend on it");
  app.add_option("--kv-bits", a_.load.kv_bits,
                 "Of the CPU's KV cache: 8 is faster and half the size. By default 8 if the package bears it")
      ->check(CLI::IsMember({8, 16}));
  app.add_flag("--full-head", a_.load.full_head,
               "Have the CPU compute even unlikely tokens' logits in 8 bits: slower, and in less memory");
  qnn(app);
}

void Syntax::draft_model(CLI::App& app) {
  app.add_option("--draft-model", a_.load.draft_model,
                 "A small model with the same vocabulary, whose guesses speed up decoding and change no token. By "
                 "default the package's own; none for no such model")
      ->check([](const std::string& name) { return name.empty() ? "the name is empty" : ""; })
      ->type_name("MODEL");
}

void Syntax::context(CLI::App& app) {
  add_count(app, "--context", a_.chat.context, 1,
            "Tokens of prompt and answer; by default the model's own, up to 32768")
      ->each([&a = a_](const std::string& tokens) { a.load.context = std::atoi(tokens.c_str()); });
}

void Syntax::qnn(CLI::App& app) {
  app.add_option("--qnn", a_.load.qnn_folder, "Qualcomm's libraries: their folder, or a QAIRT SDK")->type_name("DIR");
}

CLI::Option* Syntax::thinking(CLI::App& app) {
  return app.add_flag_function(
      "--think,!--no-think", [&a = a_](int64_t votes) { a.reply.thinking = votes > 0; },
      "The template's thinking switch");
}

CLI::Option* Syntax::image_tokens(CLI::App& app) {
  return add_count(app, "--max-image-tokens", a_.chat.max_image_tokens, 1,
                   "Scale each image down until it takes at most so many");
}

void Syntax::images(CLI::App& app, const std::string& help) {
  app.add_option("--image", a_.images, help)->allow_extra_args(false)->type_name("FILE");
  image_tokens(app);
}

void Syntax::prompt(CLI::App& app, const std::string& help) {
  images(app, "A JPEG, PNG or WebP picture that goes with the prompt; may be repeated");
  CLI::Option* text = app.add_option_function<std::string>(
      "-p,--prompt", [&a = a_](const std::string& given) { a.prompt = given; }, help);
  CLI::Option* file = app.add_option("-f,--file", a_.prompt_file, "The same, from a file")->excludes(text);
  app.add_option("--chat", a_.chat_file, "A JSON file of messages, and maybe tools")->excludes(text, file);
  thinking(app);
  app.add_flag("--parse-special", a_.reply.parse_special, "Let special tokens typed in a message count as such");
}

void Syntax::model_sampling(CLI::App& app) {
  app.add_flag("--model-sampling", a_.takes_model_sampling, "Take the defaults from the model's generation_config.json")
      ->group("Sampling");
}

void Syntax::run(CLI::App& app) {
  prompt(app, "Without it: standard input, or on a terminal a chat");
  CLI::Option* system = app.add_option_function<std::string>(
      "--system", [&a = a_](const std::string& given) { a.system = given; }, "The system prompt");
  app.add_flag("--raw", a_.raw, "Continue the text, without the chat template")
      ->excludes(system)
      ->excludes("--chat")
      ->excludes("--image");
  app.add_option_function<int>(
         "-n,--max-tokens", [&a = a_](int count) { a.reply.max_tokens = count; }, "Stop after this many tokens")
      ->check(CLI::Range(0, kMostTokens).description(""))
      ->type_name("N");
  app.add_flag("--ignore-eos", a_.reply.ignore_eos, "Go on past the model's stop tokens");
  app.add_option_function<std::string>(
         "--adapter", [&a = a_](const std::string& name) { a.reply.adapter = name; },
         "One of the package's LoRA adapters")
      ->type_name("NAME");
  app.add_option("--load", a_.load_file, "Go on from a conversation that --save wrote")
      ->excludes(system)
      ->excludes("--raw")
      ->check(has_name)
      ->type_name("FILE");
  app.add_option("--save", a_.save_file, "Write the conversation after each answer; with -p '', only the system prompt")
      ->excludes("--raw")
      ->check(has_name)
      ->type_name("FILE");
  draft_model(app);
  app.add_flag("!--no-speculation", a_.reply.speculate,
               "Guess no tokens, from the text so far or with a draft model; the answer is the same either way");
  app.add_option("--stop", a_.reply.stop, "Stop before this text; may be repeated")->allow_extra_args(false);
  app.add_flag("--keep-special", a_.reply.keep_special, "Show the special tokens that the model writes");
  app.add_option_function<std::string>(
         "--schema", [&a = a_](const std::string& given) { a.schema = given; },
         "JSON Schema for the answer: a file, or the text itself")
      ->type_name("FILE");
  context(app);
  backend(app);

  api::ReplyOptions& sampling = a_.reply;
  const auto setting = [&](const std::string& name, auto& value, const std::string& help) {
    app.add_option(name, value, help)
        ->capture_default_str()
        ->group("Sampling")
        ->each([&a = a_, name](const std::string& /*value*/) { a.given_sampling.insert(name); });
  };
  model_sampling(app);
  setting("--temperature", sampling.temperature, "0 is greedy");
  setting("--top-k", sampling.top_k, "0 keeps all tokens");
  setting("--top-p", sampling.top_p, "1 keeps all tokens");
  setting("--min-p", sampling.min_p, "As a share of the best token's probability");
  setting("--repetition-penalty", sampling.repetition_penalty, "1 is none");
  app.add_option_function<int64_t>(
         "--seed", [&sampling](int64_t seed) { sampling.seed = seed; }, "By default, random")
      ->group("Sampling");
}

void Syntax::embed(CLI::App& app) {
  CLI::Option* texts = app.add_option("-p,--prompt", a_.texts, "A text; may be repeated")->allow_extra_args(false);
  app.add_option("-f,--file", a_.prompt_file, "A file with a text in each line; by default standard input")
      ->excludes(texts);
  add_count(app, "--dimensions", a_.embed.dimensions, 1, "Keep only so many, if the model was trained for that");
  backend(app);
}

void Syntax::bench(CLI::App& app) {
  add_count(app, "--prompt-tokens", a_.prompt_tokens, 0, "To prefill; 512 by default");
  add_count(app, "-n", a_.decode_tokens, 0, "Tokens to decode; 128 by default");
  add_count(app, "--depth", a_.depth, 0, "Tokens of context before either");
  add_count(app, "--repeats", a_.repeats, 1, "The median of this many counts; 3 by default");
  images(app, "Also time the encoding of this picture");
  app.add_flag("--profile", a_.profile,
               "Show the CPU's time by kind of op against this machine's ceilings, or QNN's own events");
  backend(app);
}

void Syntax::serve(CLI::App& app) {
  server::Settings& settings = a_.server;
  app.add_option("--host", settings.host, "The address to listen on")->capture_default_str();
  app.add_option("--port", settings.port, "0 takes any that is free")
      ->check(CLI::Range(0, 65535).description(""))
      ->capture_default_str();
  app.add_option("--api-key", settings.api_key, "What clients must send as their bearer token")
      ->envname("HEXLM_API_KEY");
  app.add_option("--name", settings.name, "The model's id in answers; by default from MODEL");
  app.add_option("--parallel", settings.parallel, "Requests at a time, each with a KV cache")
      ->check(CLI::Range(1, 64).description(""))
      ->capture_default_str();
  app.add_option("--queue", settings.queue, "Requests that may wait; more get status 429")
      ->check(CLI::Range(0, 256).description(""))
      ->capture_default_str();
  add_size(app, "--max-body", settings.body_bytes, "Of a request; 32MB by default");
  model_sampling(app);
  draft_model(app);
  image_tokens(app);
  context(app);
  backend(app);
}

void Syntax::verify(CLI::App& app) {
  app.add_option("--soc", a_.load.soc, "Replay only this build; by default all");
  app.add_option(
         "--backend", a_.load.backend,
         "npu (default) is the simulator on a PC; emulator needs no QNN, and runs no binary; cpu replays no probes")
      ->check(CLI::IsMember({"npu", "emulator", "cpu"}));
  app.add_flag("--hashes-only", a_.checks_only_hashes, "Check the files, and run nothing");
  qnn(app);
}

namespace {

/// Throws at a flag of llama.cpp's, where hexlm has none or reads the letter otherwise.
void refuse_foreign_flags(std::span<const char* const> words) {
  const std::map<std::string_view, std::string_view> own_flags = {{"-c", "--context"},
                                                                  {"--ctx-size", "--context"},
                                                                  {"-t", "--threads"},
                                                                  {"-ngl", "--backend"},
                                                                  {"--n-gpu-layers", "--backend"}};
  for (size_t at = 0; at + 1 < words.size(); ++at) {
    const auto own = own_flags.find(words[at]);
    const std::string_view value = words[at + 1];
    if (own == own_flags.end() || value.empty() || value.find_first_not_of("0123456789") != std::string_view::npos ||
        (own->first.size() == 2 && fs::is_regular_file(value)))
      continue;
    throw Error("{} {} does not mean here what it does to llama.cpp", own->first, value)
        .with_hint("use {}.", own->second)
        .with_kind(ErrorKind::Usage);
  }
}

}  // namespace

std::shared_ptr<Arguments> parse_arguments(int count, const char* const* words, Console& console) {
  CLI::App app("Takes a Hugging Face language or vision-language model to a Snapdragon's NPU, and runs it on any CPU.",
               "hexlm");
  app.set_version_flag("--version", "hexlm " HEXLM_VERSION);
  app.require_subcommand(0, 1);
  std::shared_ptr<Arguments> arguments = declare_commands(app);
  refuse_foreign_flags({words, words + count});
  try {
    if (count == 2 && std::string_view(words[1]) == "help") throw CLI::CallForHelp();
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text, text);
    console.print(text.str());
    return nullptr;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    const std::string_view message = error.what();
    const bool stray_prompt = error.get_name() == "ExtrasError" && app.got_subcommand("run");
    throw Error("{}", message == "--model is required" ? "MODEL is required" : message)
        .with_hint("{}see `hexlm {}--help`.", stray_prompt ? "a prompt goes after -p, in quotes; " : "",
                   chosen.empty() ? "" : chosen.front()->get_name() + " ")
        .with_kind(ErrorKind::Usage);
  }
  if (arguments->command == nullptr)
    throw Error("a command is needed").with_hint("see `hexlm --help`.").with_kind(ErrorKind::Usage);
  return arguments;
}

}  // namespace hexlm::cli
