#include "cli/syntax.hpp"

#include "cli/tools/commands.hpp"

namespace hexlm::cli {
namespace {

template <class Choice, class Target>
CLI::Option* add_choice(CLI::App& app, const std::string& name, Target& target, const Choices<Choice>& choices,
                        const std::string& help) {
  const auto store = [&target, choices](const std::string& chosen) { target = choices.named(chosen); };
  return app.add_option_function<std::string>(name, store, help)->check(CLI::IsMember(choices.names()));
}

class PcSyntax {
 public:
  PcSyntax(CLI::App& app, ToolArguments& arguments)
      : shared_(app, arguments, /*takes_checkpoints=*/true), a_(arguments) {
    const auto with = [&](auto action) { return std::bind_front(action, std::cref(a_)); };
    compile(shared_.command("compile", "Quantize, compile for an NPU, and verify", with(compile_command)));
    deploy(shared_.package_command("deploy", "Put a package on a phone over adb, or write its parts for an app",
                                   with(deploy_command)));
    shared_.declare_runtime_commands();
    quantize(shared_.command("quantize", "Write a package of quantized weights", with(quantize_command)), true);
    plan(shared_.command("plan", "Predict a build's binaries and memory, from config.json alone", with(plan_command)));
    eval(shared_.command("eval", "Measure perplexity, and divergence from the float model", with(eval_command)));
    inspect(shared_.command("inspect", "Explain a checkpoint, config.json, package, .mllm file or QNN context binary",
                            with(inspect_command)));
  }

 private:
  void recipe(CLI::App& app) {
    QuantizeOptions& options = a_.compile.quantize;
    app.add_option_function<std::string>(
        "--recipe", [&options](const std::string& name) { options.recipe = name; },
        "w4a16 (default), w8a16, or JSON: a file, or the text itself. w8a8 is less accurate than w8a16, and by the "
        "compiler's estimate no faster");
    add_choice(app, "--method", options.method, kMethods,
               "gptq (default) rotates and fits each layer; nearest is quick, and far less accurate");
  }

  void calibration(CLI::App& app) {
    const auto sort = std::bind_front(&QuantizeOptions::calibrate_on, &a_.compile.quantize);
    app.add_option_function<std::vector<std::string>>("--calibration", sort,
                                                      "A file of text or JSONL conversations, or a folder of pictures; "
                                                      "twice for both. By default hexlm makes its own")
        ->allow_extra_args(false)
        ->type_name("PATH");
    app.add_option_function<int>(
           "--calibration-tokens", [&a = a_](int tokens) { a.compile.quantize.calibration_tokens = tokens; },
           "Of the file and the model's own text together; 24576 by default. Fewer are quicker, and less accurate")
        ->type_name("N");
  }

  void draft_model(CLI::App& app) {
    app.add_option("--draft-model", a_.compile.quantize.draft_model,
                   "A small model with the same vocabulary, for the package to carry; its guesses speed up decoding. "
                   "none removes it")
        ->check(has_name)
        ->type_name("MODEL");
  }

  void quantize(CLI::App& app, bool needs_output) {
    QuantizeOptions& options = a_.compile.quantize;
    app.add_option("-o,--output", a_.compile.output, "The package's folder")->required(needs_output)->type_name("PKG");
    calibration(app);
    recipe(app);
    draft_model(app);
    app.add_option("--adapter", options.adapters, "A LoRA adapter of MODEL that chats can switch to; may be repeated")
        ->allow_extra_args(false)
        ->check(has_name)
        ->type_name("NAME=FOLDER");
    app.add_flag("--allow-incoherent", options.allow_incoherent,
                 "Admit a model that talks nonsense in float, such as a random one");
  }

  void layout(CLI::App& app) {
    LayoutOptions& options = a_.compile.layout;
    app.add_option("--soc", a_.compile.soc, "Such as SM8650 or \"8 Gen 3\"; several with commas, or by repeating it")
        ->multi_option_policy(CLI::MultiOptionPolicy::Join)
        ->delimiter(',');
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
    add_choice(app, "--attention", options.attention, kAttentionForms,
               "Query heads in one product: one, those of a KV head, or all; by default the faster of the first two")
        ->group(group);
    add_size(app, "--shard-bytes", options.shard_bytes, "The most in one context binary; 1500MB by default")
        ->group(group);
    add_size(app, "--compiler-memory", options.compiler_bytes,
             "What Qualcomm's compiler may take for one binary; by default up to four fifths of this machine's")
        ->group(group);
    app.add_flag("!--no-weight-sharing", options.share_weights,
                 "Twice the size and fewer graphs, but a PC can load the binaries")
        ->group(group);
    shared_.qnn(app);
  }

  void task(CLI::App& app) {
    TaskOptions& options = a_.compile.task;
    const std::string group = "Your own task";
    CLI::Option* file = app.add_option("--check", options.file,
                                       "JSONL conversations: count the answers that differ from the float model's")
                            ->check(has_name)
                            ->type_name("FILE")
                            ->group(group);
    const auto for_task = [&](CLI::Option* option) { return option->needs(file)->group(group); };
    for_task(app.add_option("--max-changed", options.max_changed, "Refuse past this share of them, such as 0.1"))
        ->type_name("SHARE");
    for_task(add_count(app, "--check-tokens", options.max_tokens, 1,
                       "Compare so many tokens of each answer; 256 by default"));
    for_task(shared_.thinking(app));
    app.add_option("--reference", a_.compile.reference,
                   "The float model to compare with; by default MODEL's own source")
        ->type_name("MODEL");
  }

  void plan(CLI::App& app) {
    layout(app);
    recipe(app);
    draft_model(app);
    app.add_flag("--estimate", a_.plan_estimates,
                 "For a package: also have Qualcomm's compiler estimate cycles and traffic");
  }

  void compile(CLI::App& app) {
    CompileOptions& options = a_.compile;
    layout(app);
    quantize(app, false);
    task(app);
    shared_.image_tokens(app)->needs("--check")->group(app.get_option("--check")->get_group());
    app.add_option(
           "--max-kl", options.max_kl,
           "The most divergence from the float model that passes. A lower one also tightens the gate against the CPU")
        ->capture_default_str();
    app.add_option("--min-cosine", options.min_cosine,
                   "The least mean cosine with the float model that passes, of a vision tower or an embedder")
        ->capture_default_str();
    app.add_flag("!--no-estimate", options.estimates, "Skip the compilations that try layouts and estimate cycles");
    app.add_flag("--quick", options.quick,
                 "Verify only the graphs of the shortest context; the report lists what that leaves out");
    app.add_option("--compiler-patience", options.patience_seconds,
                   "When Qualcomm's compiler counts as hung on a graph; by default by the graph's size")
        ->check(CLI::PositiveNumber.description(""))
        ->type_name("SECONDS");
  }

  void eval(CLI::App& app) {
    app.add_option("--text", a_.text_file, "The text to score")->type_name("FILE");
    app.add_option("--chat", a_.chat_file, "Or JSONL conversations, of which only the assistant's tokens are scored")
        ->excludes("--text")
        ->type_name("FILE");
    shared_.images(app, "Or pictures, whose embeddings are compared with the float tower's");
    app.get_option("--image")->excludes("--text")->excludes("--chat");
    add_count(app, "--chunks", a_.windows, 1, "Score only this many windows");
    add_count(app, "--window", a_.window_rows, 4,
              "Tokens in a window, of which the second half is scored; 512 by default");
    app.add_flag("--tensors", a_.by_tensor, "Show which tensors the divergence comes from, on the first 8 windows");
    task(app);
    for (const char* other : {"--text", "--chat", "--image", "--chunks", "--window", "--tensors"})
      app.get_option("--check")->excludes(other);
    app.add_option("--adapter", a_.compile.task.adapter, "One of the package's; --reference then names its folder")
        ->needs("--reference")
        ->excludes("--image")
        ->type_name("NAME");
    shared_.backend(app);
  }

  void inspect(CLI::App& app) {
    using enum Pass;
    app.add_flag("--graph", a_.print_graph, "Print the graph, node by node, with its encodings once it has them");
    app.add_flag("--tower", a_.of_tower, "Print the vision tower's graph, and not the text model's");
    Choices<std::pair<Pass, std::optional<LoweringPass>>> passes = {"the pass",
                                                                    {{"import", {Import, {}}},
                                                                     {"rotate", {Rotate, {}}},
                                                                     {"balance", {Balance, {}}},
                                                                     {"round", {Round, {}}},
                                                                     {"calibrate", {Calibrate, {}}},
                                                                     {"narrow", {Narrow, {}}}}};
    for (const auto& [name, pass] : kLoweringPasses.entries) passes.entries.push_back({name, {Narrow, pass}});
    passes.entries.push_back({"lower", passes.entries.back().second});
    const auto store = [&a = a_, passes](const std::string& name) {
      std::tie(a.after, a.after_lowering) = passes.named(name);
    };
    app.add_option_function<std::string>(
           "--after", store, "The graph after this pass, which a checkpoint is taken through first; lower is the last")
        ->check(CLI::IsMember(passes.names()));
    app.add_option("--soc", a_.load.soc,
                   "After lower: whose build; by default the first. Earlier passes have the default layout");
    recipe(app);
    calibration(app);
    shared_.qnn(app);
  }

  void deploy(CLI::App& app) {
    deploy::Options& options = a_.deploy;
    CLI::Option* folder =
        app.add_option("--to", a_.deploy_folder, "Needs no phone: write the parts that an app store delivers")
            ->check(has_name)
            ->type_name("DIR");
    CLI::Option* packs = app.add_option_function<std::string>(
                                "--ai-packs", [&a = a_](const std::string& name) { a.packs_name = name; },
                                "Write the parts as Google Play's AI packs, whose names begin with this")
                             ->needs(folder)
                             ->type_name("NAME");
    add_size(app, "--pack-bytes", a_.pack_bytes, "The most in one pack; by default Play's limit, 1500MB")->needs(packs);
    const auto for_device = [&](CLI::Option* option) { return option->excludes(folder); };
    Choices<BackendChoice> on_devices = kBackends;
    std::erase_if(on_devices.entries, [](const auto& entry) { return entry.second == BackendChoice::Emulator; });
    for_device(add_choice(app, "--backend", options.backend, on_devices,
                          "Push only what it needs; auto (default) is the NPU, and the CPU in reserve"));
    for_device(app.add_option("--runtime", options.runtime,
                              "hexlm as built for the device: what `make android` or `make arm` has written"))
        ->type_name("DIR");
    for_device(
        app.add_option("--qnn", options.qnn,
                       "A QAIRT SDK, the qnn-runtime AAR, or for a Linux board the AArch64 wheel of onnxruntime-qnn"))
        ->type_name("PATH");
    for_device(app.add_option("-s,--serial", options.serial, "The device, if adb has several"));
    for_device(app.add_option("--soc", options.soc, "The device's SoC, if it does not tell"));
    for_device(app.add_option("--dir", options.folder,
                              "On the device; /data/local/tmp/hexlm by default, and on Linux /var/tmp/hexlm"));
    CLI::Option* dry_run = app.add_flag("--dry-run", options.is_dry_run, "Print the steps, and change nothing");
    for_device(
        app.add_option("--report", options.report, "Time the model there too, and write a file for a bug report"))
        ->excludes(dry_run)
        ->type_name("FILE");
  }

  Syntax shared_;
  ToolArguments& a_;
};

}  // namespace

std::shared_ptr<Arguments> declare_commands(CLI::App& app) {
  auto arguments = std::make_shared<ToolArguments>();
  const PcSyntax syntax(app, *arguments);
  return arguments;
}

}  // namespace hexlm::cli
