#include <CLI/CLI.hpp>

#include "cli/commands.hpp"

namespace hexlm::cli {
namespace {

constexpr int kMostTokens = 1 << 24;

template <class Choice, class Target>
CLI::Option* add_choice(CLI::App& app, const std::string& name, Target& target,
                        const std::vector<std::pair<std::string, Choice>>& choices, const std::string& help) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  const auto store = [&target, choices](const std::string& chosen) {
    target = std::ranges::find(choices, chosen, &std::pair<std::string, Choice>::first)->second;
  };
  return app.add_option_function<std::string>(name, store, help)->check(CLI::IsMember(names));
}

void add_count(CLI::App& app, const std::string& name, int& target, int least, const std::string& help) {
  app.add_option(name, target, help)->check(CLI::Range(least, kMostTokens).description(""))->type_name("N");
}

/// Declares each option once, for the commands that share it.
class Grammar {
 public:
  Grammar(CLI::App& app, Arguments& arguments) : app_(app), a_(arguments) {
    run(command("run", "Answer a prompt, or chat", run_command));
    quantize(command("quantize", "Write a package of quantized weights", quantize_command), true);
    plan(command("plan", "Predict a build's binaries and memory, from config.json alone", plan_command));
    compile(command("compile", "Quantize, compile for an NPU, and verify", compile_command));
    verify(command("verify", "Check a package's hashes and replay its probes", verify_command));
    eval(command("eval", "Measure perplexity, and divergence from the float model", eval_command));
    bench(command("bench", "Time prefill and decode", bench_command));
    tokenize(command("tokenize", "Print the token ids of a text or a chat", tokenize_command));
    inspect(command("inspect", "Explain a checkpoint, config.json, package, .mllm file or QNN context binary",
                    inspect_command));
  }

 private:
  CLI::App& command(const std::string& name, const std::string& help, void (*action)(const Arguments&, Console&)) {
    CLI::App& app = *app_.add_subcommand(name, help);
    app.callback([&a = a_, action] { a.command = action; });
    app.add_option("MODEL,-m,--model", a_.source.model,
                   "A hub id, checkpoint folder, LoRA adapter, package or .mllm file")
        ->required();
    app.add_option("--threads", a_.threads, "By default, one for each core but a phone's little ones")
        ->check(CLI::Range(1, 1024).description(""))
        ->type_name("N");
    app.add_flag("--json", a_.json, "Print the result as JSON");
    if (action == verify_command) return app;
    const std::string group = "For adapters and .mllm files";
    app.add_option("--base", a_.source.base, "An adapter's base model, in place of the one that it names")
        ->group(group);
    app.add_option("-c,--config", a_.source.config, "An .mllm file's config.json")->group(group);
    app.add_option("-t,--tokenizer", a_.source.tokenizer, "An .mllm file's tokenizer.json")->group(group);
    app.add_option("--like", a_.source.like, "A hub id or folder that lends an .mllm file its chat template")
        ->group(group);
    return app;
  }

  void qnn(CLI::App& app) {
    app.add_option("--qnn", a_.open.load.qnn_folder, "Qualcomm's libraries: their folder, or a QAIRT SDK")
        ->type_name("DIR");
  }

  void backend(CLI::App& app) {
    using enum BackendChoice;
    add_choice<WeightsChoice>(app, "--weights", a_.open.weights,
                              {{"float", WeightsChoice::Float}, {"w8", WeightsChoice::W8}, {"w4", WeightsChoice::W4}},
                              "For a checkpoint: the reference, near lossless (default), or plain 4-bit rounding");
    add_choice<BackendChoice>(app, "--backend", a_.open.load.backend,
                              {{"auto", Auto}, {"cpu", Cpu}, {"emulator", Emulator}, {"npu", Npu}, {"hybrid", Hybrid}},
                              "hybrid reads prompts on npu and generates on cpu. On a PC, auto (default) is cpu, and "
                              "npu is Qualcomm's simulator");
    app.add_option("--soc", a_.open.load.soc, "Whose build the emulator or the simulator runs; by default the first");
    add_count(app, "--chunk,--ar_len", a_.open.load.cpu.chunk, 1,
              "Rows that the CPU runs at once; results do not depend on it");
    app.add_option("--kv-bits", a_.open.load.cpu.kv_bits,
                   "Of the CPU's KV cache: 8 halves it, and costs a little accuracy")
        ->check(CLI::IsMember({8, 16}))
        ->capture_default_str();
    qnn(app);
  }

  void images(CLI::App& app, const std::string& help) {
    app.add_option("--image", a_.images, help)->allow_extra_args(false)->type_name("FILE");
    add_count(app, "--max-image-tokens", a_.max_image_tokens, 1,
              "Scale each image down until it takes at most so many");
  }

  void prompt(CLI::App& app, const std::string& help) {
    images(app, "A JPEG, PNG or WebP picture that goes with the prompt; may be repeated");
    CLI::Option* text = app.add_option_function<std::string>(
        "-p,--prompt", [&a = a_](const std::string& given) { a.prompt = given; }, help);
    CLI::Option* file = app.add_option("-f,--file", a_.prompt_file, "The same, from a file")->excludes(text);
    app.add_option("--chat", a_.chat_file, "A JSON file of messages, and maybe tools")->excludes(text, file);
    app.add_flag_function(
        "--think,!--no-think", [&a = a_](int64_t votes) { a.chat.thinking = votes > 0; },
        "The template's thinking switch");
    app.add_flag("--parse-special", a_.chat.parse_special_in_messages,
                 "Let special tokens typed in a message count as such");
  }

  void run(CLI::App& app) {
    prompt(app, "Without it: standard input, or on a terminal a chat");
    CLI::Option* system = app.add_option_function<std::string>(
        "--system", [&a = a_](const std::string& given) { a.system = given; }, "The system prompt");
    app.add_flag("--raw", a_.raw, "Continue the text, without the chat template")->excludes(system)->excludes("--chat");
    app.add_option_function<int>(
           "-n,--max-tokens", [&a = a_](int count) { a.generate.max_tokens = count; }, "Stop after this many tokens")
        ->check(CLI::Range(0, kMostTokens).description(""))
        ->type_name("N");
    app.add_flag("--ignore-eos", a_.generate.ignore_eos, "Go on past the model's stop tokens");
    app.add_flag("!--no-speculation", a_.generate.speculate,
                 "Do not guess tokens from the text so far; the answer is the same either way");
    app.add_option("--stop", a_.generate.stop_strings, "Stop before this text; may be repeated")
        ->allow_extra_args(false);
    add_count(app, "--context", a_.context, 1, "Tokens of prompt and answer; by default the model's own, up to 32768");
    backend(app);

    SamplingOptions& sampling = a_.generate.sampling;
    const auto setting = [&](const std::string& name, auto& value, const std::string& help) {
      app.add_option(name, value, help)->capture_default_str()->group("Sampling");
    };
    setting("--temperature", sampling.temperature, "0 is greedy");
    setting("--top-k", sampling.top_k, "0 keeps all tokens");
    setting("--top-p", sampling.top_p, "1 keeps all tokens");
    setting("--min-p", sampling.min_p, "As a share of the best token's probability");
    setting("--repetition-penalty", sampling.repetition_penalty, "1 is none");
    app.add_option_function<int64_t>(
           "--seed", [&sampling](int64_t seed) { sampling.seed = seed; }, "By default, random")
        ->group("Sampling");
  }

  void tokenize(CLI::App& app) { prompt(app, "The text; special tokens in it count as such"); }

  std::function<void(const std::string&)> mark_quantize_option() {
    return [&a = a_](const std::string& /*value*/) { a.has_quantize_options = true; };
  }

  void recipe(CLI::App& app) {
    QuantizeOptions& options = a_.compile.quantize;
    app.add_option("--recipe", options.recipe, "w4a16, w8a16, w8a8, or JSON: a file, or the text itself")
        ->capture_default_str()
        ->each(mark_quantize_option());
    add_choice<Method>(app, "--method", options.method, {{"gptq", Method::Gptq}, {"nearest", Method::Nearest}},
                       "gptq (default) rotates and fits each layer; nearest is quick, and far less accurate")
        ->each(mark_quantize_option());
  }

  void calibration(CLI::App& app) {
    QuantizeOptions& options = a_.compile.quantize;
    const auto sort = [&options](const std::vector<std::string>& paths) {
      for (const std::string& path : paths) {
        fs::path& place = fs::is_directory(path) ? options.pictures : options.calibration;
        if (!place.empty()) throw CLI::ValidationError("--calibration takes at most one file and one folder");
        place = path;
      }
    };
    app.add_option_function<std::vector<std::string>>("--calibration", sort,
                                                      "A file of text or JSONL conversations, or a folder of pictures; "
                                                      "twice for both. By default hexlm makes its own")
        ->allow_extra_args(false)
        ->each(mark_quantize_option())
        ->type_name("PATH");
  }

  void quantize(CLI::App& app, bool needs_output) {
    QuantizeOptions& options = a_.compile.quantize;
    app.add_option("-o,--output", a_.compile.output, "The package's folder")->required(needs_output)->type_name("PKG");
    calibration(app);
    recipe(app);
    app.add_flag("--allow-incoherent", options.allow_incoherent,
                 "Admit a model that talks nonsense in float, such as a random one");
  }

  void layout(CLI::App& app) {
    using enum AttentionForm;
    LayoutOptions& options = a_.compile.layout;
    app.add_option("--soc", a_.compile.soc, "Such as SM8650 or \"8 Gen 3\"");
    app.add_option("--aot_config", a_.aot_config, "Take the SoC from mllm's settings file")->type_name("FILE");
    add_count(app, "--context", options.context, 1, "Tokens of prompt and answer; 4096 by default");
    add_count(app, "--chunk,--ar_len", options.chunk, 1, "Rows of the prefill graphs; by default up to 128");
    const std::string group = "Layout";
    app.add_option_function<std::vector<int>>(
           "--shorter-contexts",
           [&options](std::vector<int> lengths) {
             if (lengths == std::vector{0}) lengths.clear();
             options.shorter_contexts = std::move(lengths);
           },
           "Lengths that get faster graphs of their own; 256,1024 by default, 0 for none")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("N,N")
        ->group(group);
    app.add_option_function<int>(
           "--draft", [&options](int rows) { options.draft = rows; },
           "Rows of the graphs that check guessed tokens; 8 by default, 0 for none")
        ->type_name("N")
        ->group(group);
    app.add_option("--patches", options.patches,
                   "Rows of a vision tower's graphs, if its images may have any size; 256,512,1024 by default")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("N,N")
        ->group(group);
    add_choice<AttentionForm>(
        app, "--attention", options.attention, {{"heads", Heads}, {"groups", Groups}, {"whole", Whole}},
        "Query heads in one product: one, those of a KV head, or all; by default the faster of the first two")
        ->group(group);
    const auto size = [&](const std::string& name, int64_t& bytes, const std::string& help) {
      app.add_option(name, bytes, help)
          ->transform(CLI::AsSizeValue(true).description(""))
          ->check(CLI::Range(int64_t{1}, int64_t{1} << 40).description(""))
          ->type_name("SIZE")
          ->group(group);
    };
    size("--shard-bytes", options.shard_bytes, "The most in one context binary; 1500MB by default");
    size("--compiler-memory", options.compiler_bytes,
         "What Qualcomm's compiler may take for one binary; 8GB by default");
    app.add_flag("!--no-weight-sharing", options.share_weights,
                 "Twice the size and fewer graphs, but a PC can load the binaries")
        ->group(group);
    qnn(app);
  }

  void plan(CLI::App& app) {
    layout(app);
    recipe(app);
    app.add_flag("--estimate", a_.plan_estimates,
                 "For a package: also have Qualcomm's compiler estimate cycles and traffic");
  }

  void compile(CLI::App& app) {
    CompileOptions& options = a_.compile;
    layout(app);
    quantize(app, false);
    app.add_option("--max-kl", options.max_kl, "The most divergence from the float model that passes")
        ->capture_default_str()
        ->check(CLI::NonNegativeNumber.description(""));
    app.add_option("--min-cosine", options.min_cosine,
                   "The least mean cosine of image embeddings with the float tower's that passes")
        ->capture_default_str()
        ->check(CLI::Range(0.0, 1.0).description(""));
    app.add_flag("!--no-estimate", options.estimates, "Skip the compilations that try layouts and estimate cycles");
    app.add_flag("--quick", options.quick,
                 "Verify only the graphs of the shortest context; the report lists what that leaves out");
    app.add_option("--compiler-patience", options.patience_seconds,
                   "When Qualcomm's compiler counts as hung on a graph; by default by the graph's size")
        ->check(CLI::PositiveNumber.description(""))
        ->type_name("SECONDS");
  }

  void verify(CLI::App& app) {
    app.add_option("--soc", a_.open.load.soc, "Replay only this build; by default all");
    add_choice<BackendChoice>(app, "--backend", a_.open.load.backend,
                              {{"npu", BackendChoice::Npu}, {"emulator", BackendChoice::Emulator}},
                              "npu (default) is the simulator on a PC; emulator needs no QNN, and runs no binary");
    qnn(app);
  }

  void eval(CLI::App& app) {
    app.add_option("--text", a_.text_file, "The text to score")->type_name("FILE");
    app.add_option("--chat", a_.chat_file, "Or JSONL conversations, of which only the assistant's tokens are scored")
        ->excludes("--text")
        ->type_name("FILE");
    images(app, "Or pictures, whose embeddings are compared with the float tower's");
    app.get_option("--image")->excludes("--text")->excludes("--chat");
    app.add_option("--reference", a_.reference, "The float model to compare with; by default MODEL's own source")
        ->type_name("MODEL");
    add_count(app, "--chunks", a_.windows, 1, "Score only this many windows");
    add_count(app, "--window", a_.window_rows, 4,
              "Tokens in a window, of which the second half is scored; 512 by default");
    app.add_flag("--tensors", a_.by_tensor, "Show which tensors the divergence comes from, on the first 8 windows");
    backend(app);
  }

  void bench(CLI::App& app) {
    add_count(app, "--prompt-tokens", a_.prompt_tokens, 0, "To prefill; 512 by default");
    add_count(app, "-n", a_.decode_tokens, 0, "Tokens to decode; 128 by default");
    add_count(app, "--depth", a_.depth, 0, "Tokens of context before either");
    add_count(app, "--repeats", a_.repeats, 1, "The median of this many counts; 3 by default");
    images(app, "Also time the encoding of this picture");
    app.add_flag("--profile", a_.profile,
                 "Show the CPU's time by kind of op against this machine's ceilings, or QNN's own events");
    backend(app);
  }

  void inspect(CLI::App& app) {
    using enum Pass;
    app.add_flag("--graph", a_.print_graph, "Print the graph, node by node, with its encodings once it has them");
    app.add_flag("--tower", a_.of_tower, "Print the vision tower's graph, and not the text model's");
    add_choice<Pass>(app, "--after", a_.after,
                     {{"import", Import},
                      {"rotate", Rotate},
                      {"balance", Balance},
                      {"round", Round},
                      {"calibrate", Calibrate},
                      {"narrow", Narrow},
                      {"lower", Lower}},
                     "The graph after this pass, which a checkpoint is taken through first");
    app.add_option("--soc", a_.open.load.soc,
                   "After lower: whose build; by default the first, or else the default layout");
    recipe(app);
    calibration(app);
    qnn(app);
  }

  CLI::App& app_;
  Arguments& a_;
};

}  // namespace

std::optional<Arguments> parse_arguments(int count, const char* const* words, Console& console) {
  CLI::App app("Takes a Hugging Face language or vision-language model to a Snapdragon's NPU, and runs it on any CPU.",
               "hexlm");
  app.set_version_flag("--version", "hexlm " HEXLM_VERSION);
  app.require_subcommand(0, 1);
  Arguments arguments;
  const Grammar grammar(app, arguments);
  try {
    if (count == 2 && std::string_view(words[1]) == "help") throw CLI::CallForHelp();
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text, text);
    console.print(text.str());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    const std::string_view message = error.what();
    const bool stray_prompt = error.get_name() == "ExtrasError" && app.got_subcommand("run");
    throw Error("{}", message == "--model is required" ? "MODEL is required" : message)
        .with_hint("{}see `hexlm {}--help`.", stray_prompt ? "a prompt goes after -p, in quotes; " : "",
                   chosen.empty() ? "" : chosen.front()->get_name() + " ")
        .with_kind(ErrorKind::Usage);
  }
  if (arguments.command == nullptr)
    throw Error("a command is needed").with_hint("see `hexlm --help`.").with_kind(ErrorKind::Usage);
  arguments.compile.qnn_folder = arguments.open.load.qnn_folder;
  return arguments;
}

}  // namespace hexlm::cli
