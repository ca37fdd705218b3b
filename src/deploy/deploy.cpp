#include "deploy/deploy.hpp"

#include "base/error.hpp"
#include "base/strings.hpp"
#include "deploy/device.hpp"
#include "deploy/device_report.hpp"
#include "package/documents.hpp"

namespace hexlm::deploy {
namespace {

using enum BackendChoice;

std::string folder_on(const DeviceFacts& device, std::string given) {
  if (given.empty()) return device.platform == Platform::Android ? "/data/local/tmp/hexlm" : "/var/tmp/hexlm";
  while (given.ends_with('/')) given.pop_back();
  if (given.starts_with('/') && given.find_first_of(":;\n") == std::string::npos) return given;
  throw Error("--dir must be an absolute path below /, and without ':' or ';', which separate library paths")
      .with_kind(ErrorKind::Usage);
}

/// `auto` becomes `cpu` for a package that has no build at all.
BackendChoice settle_backend(const Package& package, const DeviceFacts& device, BackendChoice asked,
                             Reporter& reporter) {
  const std::vector<const Soc*> built = package.socs();
  if (asked == Cpu || std::ranges::count(built, device.soc) > 0) return asked;
  const std::string line =
      device.soc == nullptr
          ? ""
          : fmt::format("hexlm compile {} --soc {}", shell_quoted(package.folder().string()), device.soc->name);
  if (asked == Auto && built.empty()) {
    reporter.note("the package has no NPU build, so it will run on the CPU" +
                  (line.empty() ? "" : "; this makes one: " + line));
    return Cpu;
  }
  if (device.soc == nullptr)
    throw Error("the device calls its SoC \"{}\", which is none that hexlm compiles for", device.soc_name)
        .with_hint("if it is one, name it with --soc; else add --backend cpu.");
  const std::vector names = map_to_vector(built, [](const Soc* each) { return std::string(each->name); });
  throw Error("the device has {}, but {} was compiled for {}", device.soc->name, package.folder().string(),
              names.empty() ? "no NPU" : format_list(names))
      .with_hint("{}", line);
}

/// The DSP's loader separates folders with ';', and must find our skel before the system's.
std::string launcher_script(const DeviceFacts& device, const std::string& folder, const std::string& package,
                            BackendChoice backend) {
  return fmt::format(R"(#!{shell}
# Takes the arguments of `hexlm run` but for the model. Or begin them with embed, serve, bench, verify or tokenize.
home={home}
export LD_LIBRARY_PATH="$home/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
export ADSP_LIBRARY_PATH="$home/lib;/vendor/lib/rfsa/adsp;/vendor/dsp/cdsp;/system/lib/rfsa/adsp;/usr/lib/rfsa/adsp;/dsp"
export HEXLM_QNN="$home/lib" HEXLM_CACHE="$home/cache"
command=run
case "$1" in run | embed | serve | bench | verify | tokenize) command=$1 && shift ;; esac
backend={backend}
for word in "$@"; do
  case "$word" in --backend | --backend=*) backend= ;; esac
done
case "$command" in tokenize | verify) backend= ;; esac
[ -z "$backend" ] || set -- --backend "$backend" "$@"
exec "$home/bin/hexlm" "$command" "$home"/{package} "$@"
)",
                     fmt::arg("shell", device.platform == Platform::Android ? "/system/bin/sh" : "/bin/sh"),
                     fmt::arg("home", shell_quoted(folder)), fmt::arg("backend", kBackends.name_of(backend)),
                     fmt::arg("package", shell_quoted(package)));
}

/// Of a package in parts, the one that holds them.
fs::path whole_folder(const Package& package) {
  return package.manifest().in_deliveries ? package.folder().parent_path() : package.folder();
}

class Deployment {
 public:
  /// The report may be null.
  Deployment(const Package& package, const Options& options, const Adb& adb, DeviceReport* report, Reporter& reporter)
      : package_(package),
        options_(options),
        reporter_(reporter),
        report_(report),
        adb_(adb),
        device_(ask_device(adb_)),
        home_(folder_on(device_, options.folder)),
        folder_(adb_, home_),
        name_(fs::canonical(whole_folder(package)).filename()),
        models_("models/" + name_ + "/") {
    if (report_ != nullptr) {
      report_->hide(home_, "folder");
      report_->hide(name_, "model");
      report_->hide_path(scratch_.path());
      report_->describe(package, device_);
    }
    if (name_.find('\n') != std::string::npos || name_.empty())
      throw Error("the package's folder needs a name of one line");
    if (!options.soc.empty() && device_.soc != nullptr && device_.soc != &find_soc(options.soc))
      throw Error("--soc says {}, but the device has {}", options.soc, device_.soc->name).with_kind(ErrorKind::Usage);
    if (!options.soc.empty()) device_.soc = &find_soc(options.soc);
    done_ = {adb_.serial(), device_.soc != nullptr ? std::string(device_.soc->name) : device_.soc_name, options.backend,
             folder_.place_of(name_ + ".sh")};
  }

  Outcome run() && {
    install();
    verify();
    if (report_ != nullptr) time();
    return std::move(done_);
  }

 private:
  void install() {
    done_.backend = settle_backend(package_, device_, options_.backend, reporter_);
    std::vector<Item> items = gather();
    std::vector<std::string> stale;
    uint64_t freed = 0;
    for (const auto& [name, entry] : folder_.files()) {
      const auto wanted = std::ranges::find(items, name, &Item::name);
      if (wanted != items.end() && wanted->hash == entry.hash && wanted->bytes == entry.bytes) {
        items.erase(wanted);
      } else if (wanted != items.end() || name.starts_with(models_)) {
        stale.push_back(name);
        freed += entry.bytes;
      }
    }
    for (const Item& item : items) done_.pushed_bytes += item.bytes;
    if (!items.empty()) step(folder_.removing_partial());
    if (const uint64_t room = free_bytes(adb_, home_) + freed; room < done_.pushed_bytes) {
      throw Error("{} must be pushed, but {} on the device has room for {}", format_bytes(done_.pushed_bytes), home_,
                  format_bytes(room))
          .with_hint("free some space{}.",
                     done_.backend == Auto ? ", or leave out the CPU's weights with --backend npu" : "");
    }

    for (const std::string& name : stale) step(folder_.removing(name));
    push(items);
  }

  Item written(const std::string& name, const std::string& text) const {
    const fs::path file = scratch_.path() / fs::path(name).filename();
    write_file(file, text);
    return Item::of(name, file);
  }

  /// The manifest and the launcher come last, so that what is half pushed does not look whole.
  std::vector<Item> gather() const {
    const BackendChoice backend = done_.backend;
    std::vector<Item> items = runtime_items(options_.runtime, device_);
    if (backend != Cpu) {
      const fs::path source = options_.qnn.empty() ? fs::path(environment("QNN_SDK_ROOT").value_or("")) : options_.qnn;
      std::ranges::move(qnn_items(source, device_, scratch_.path()), std::back_inserter(items));
    }
    package_.check_hashes(backend == Cpu ? std::vector<const Soc*>() : std::vector{device_.soc}, reporter_);
    const Manifest manifest = deployed_manifest(package_);
    uint64_t resident = 0;
    for (const auto& [name, record] : manifest.files) {
      const std::string part = part_of(name);
      if (part != kCommonPart && (part == kCpuPart ? backend == Npu : backend == Cpu || part != done_.soc)) continue;
      items.push_back({models_ + name, package_.file(name), record.bytes, record.hash});
      resident += part == kCpuPart && backend == Auto ? 0 : record.bytes;
    }
    if (device_.memory_bytes > 0 && resident > device_.memory_bytes) {
      throw Error("with --backend {} the model takes {} of memory before its KV cache, but the device has {}",
                  kBackends.name_of(backend), format_bytes(resident), format_bytes(device_.memory_bytes))
          .with_hint("take a smaller model.");
    }
    items.push_back(written(models_ + kManifestFile, format_document(manifest)));
    items.push_back(written(name_ + ".sh", launcher_script(device_, home_, models_, backend)));
    return items;
  }

  void record(const std::string& words) {
    done_.steps.push_back(fmt::format("adb -s {} {}", shell_quoted(adb_.serial()), words));
  }

  void step(const std::string& script) {
    record("shell " + shell_quoted(script));
    if (!options_.is_dry_run) adb_.run(script);
  }

  void push(const std::vector<Item>& items) {
    Progress progress(reporter_, "pushing", static_cast<int64_t>(done_.pushed_bytes), ProgressUnit::Bytes);
    for (const Item& item : items) {
      step(folder_.preparing(item.name));
      record(fmt::format("push {} {}", shell_quoted(item.file.string()), shell_quoted(folder_.partial())));
      within(item.name, [&] {
        if (!options_.is_dry_run) adb_.push(item.file, folder_.partial());
      });
      step(folder_.finishing(item.name, item.hash, !item.name.starts_with(models_)));
      done_.pushed.push_back(item.name);
      progress.advance(static_cast<int64_t>(item.bytes));
    }
  }

  /// Where the NPU cannot be used at all, `auto` does what it will do in each run. Wrong answers are refused.
  void verify() {
    constexpr int kUnverified = 3;
    const auto script = [&](const std::string& flags) { return shell_quoted(done_.launcher) + " verify " + flags; };
    const auto check = [&](BackendChoice backend) {
      const std::string flags = "--backend " + kBackends.name_of(backend) + (report_ != nullptr ? " --json" : "");
      record("shell " + shell_quoted(script(flags)));
      done_.verified_backend = backend;
      ShellResult output = options_.is_dry_run ? ShellResult() : adb_.shell(script(flags));
      if (report_ != nullptr) report_->add("verify_" + kBackends.name_of(backend), output);
      return output;
    };
    ShellResult result = check(done_.backend == Cpu ? Cpu : Npu);
    if (result.status != 0 && result.status != kUnverified && done_.backend == Auto) {
      reporter_.note("the device cannot use its NPU, so it will run on the CPU. It says:\n" +
                     join(lines_of(result.text), "\n"));
      result = check(Cpu);
    }
    done_.verdict = result.text;
    if (result.status == 0) return;
    const bool is_damaged =
        result.status == kUnverified &&
        adb_.shell(script("--hashes-only --backend " + kBackends.name_of(done_.verified_backend))).status ==
            kUnverified;
    if (is_damaged) step(folder_.forgetting_all());
    throw Error("on the device, `verify` has failed with status {}:\n{}", result.status,
                join(lines_of(result.text), "\n"))
        .with_hint("{}", is_damaged ? "run the command again, and it pushes every file anew." : "")
        .with_kind(result.status == kUnverified ? ErrorKind::Unverified : ErrorKind::Refused);
  }

  void time() {
    constexpr int kPromptTokens = 512;
    constexpr int kAnswerTokens = 64;
    const BackendChoice backend = done_.backend == Hybrid ? Hybrid : done_.verified_backend;
    const Graph graph = package_.graph(WeightsWanted::EmbeddingsOnly);
    const int context = backend == Cpu ? graph.max_context : package_.build(*device_.soc, graph).program.context;
    const std::string script = fmt::format("{} bench --backend {} --prompt-tokens {} -n {} --json",
                                           shell_quoted(done_.launcher), kBackends.name_of(backend),
                                           std::min(kPromptTokens, context / 2), std::min(kAnswerTokens, context / 2));
    record("shell " + shell_quoted(script));
    const Progress progress(reporter_, "timing the model on the device", 0);
    const ShellResult output = adb_.shell(script);
    report_->add("bench", output);
    if (output.status != 0)
      throw Error("on the device, `bench` has failed with status {}:\n{}", output.status,
                  join(lines_of(output.text), "\n"));
  }

  const Package& package_;
  const Options& options_;
  Reporter& reporter_;
  DeviceReport* report_;
  const Adb& adb_;
  DeviceFacts device_;
  std::string home_;
  DeviceFolder folder_;
  std::string name_;
  std::string models_;  // before the names of the package's files
  TemporaryFolder scratch_;
  Outcome done_;
};

}  // namespace

Outcome to_device(const Package& package, const Options& options, Reporter& reporter) {
  const Adb adb(options.serial, reporter);
  if (options.report.empty()) return Deployment(package, options, adb, nullptr, reporter).run();
  DeviceReport report;
  report.hide(adb.serial(), "serial");
  for (const fs::path& path :
       {whole_folder(package), options.runtime, options.qnn, fs::path(options.folder), checkout_folder()})
    report.hide_path(path);
  for (const char* variable : {"QNN_SDK_ROOT", "HOME"}) report.hide_path(environment(variable).value_or(""));
  report.write(options.report);  // so that a place which cannot be written is refused before the long work
  try {
    Outcome done = Deployment(package, options, adb, &report, reporter).run();
    report.write(options.report);
    return done;
  } catch (const std::exception& error) {
    report.add_error(error);
    report.write(options.report);
    reporter.note("the report is " + options.report.string());
    throw;
  }
}

}  // namespace hexlm::deploy
