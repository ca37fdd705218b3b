#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.hpp"

namespace hexlm::cli {

inline std::string has_name(const std::string& path) { return path.empty() ? "the name is empty" : ""; }

/// Each flavour of the program defines it.
std::shared_ptr<Arguments> declare_commands(CLI::App& app);

/// Declares each option once, for the commands that share it.
class Syntax {
 public:
  /// Only with `takes_checkpoints` can MODEL be anything but a package.
  Syntax(CLI::App& app, Arguments& arguments, bool takes_checkpoints)
      : app_(app), a_(arguments), takes_checkpoints_(takes_checkpoints) {}

  void declare_runtime_commands();

  CLI::App& package_command(const std::string& name, const std::string& help, std::function<void(Console&)> action);
  CLI::App& command(const std::string& name, const std::string& help, std::function<void(Console&)> action);
  void qnn(CLI::App& app);
  void backend(CLI::App& app);
  void draft_model(CLI::App& app);
  void model_sampling(CLI::App& app);
  CLI::Option* thinking(CLI::App& app);
  CLI::Option* image_tokens(CLI::App& app);
  void images(CLI::App& app, const std::string& help);

 private:
  void prompt(CLI::App& app, const std::string& help);
  void context(CLI::App& app);
  void run(CLI::App& app);
  void embed(CLI::App& app);
  void serve(CLI::App& app);
  void verify(CLI::App& app);
  void bench(CLI::App& app);

  CLI::App& app_;
  Arguments& a_;
  bool takes_checkpoints_;
};

CLI::Option* add_count(CLI::App& app, const std::string& name, int& target, int least, const std::string& help);
CLI::Option* add_size(CLI::App& app, const std::string& name, int64_t& bytes, const std::string& help);

}  // namespace hexlm::cli
