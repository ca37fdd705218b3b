#include <new>
#include <nlohmann/json.hpp>

#include "base/fault.hpp"
#include "cli/commands.hpp"

namespace hexlm::cli {

/// With --json, a failed verification has a result too, however early it failed.
void execute(const Arguments& arguments, Console& console) {
  try {
    arguments.command(console);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Unverified && !console.has_printed()) {
      const auto* found = dynamic_cast<const FaultFound*>(&error);
      const Json plain = {{"verified", false}, {"failure", error.what()}, {"fault", nullptr}};
      print_result(arguments, console, found != nullptr ? failure_json(found->fault()) : plain, "");
    }
    throw;
  }
}

}  // namespace hexlm::cli

int main(int count, char** words) {
  using hexlm::Error;
  using hexlm::ErrorKind;
  hexlm::cli::Console console;
  const auto fail = [&](const Error& error) {
    console.report(error);
    return error.kind() == ErrorKind::Usage ? 2 : error.kind() == ErrorKind::Unverified ? 3 : 1;
  };
  try {
    if (const auto arguments = hexlm::cli::parse_arguments(count, words, console)) execute(*arguments, console);
    return 0;
  } catch (const Error& error) {
    return fail(error);
  } catch (const std::bad_alloc&) {
    return fail(Error("out of memory").with_hint("a smaller --context needs less."));
  } catch (const std::exception& error) {
    return fail(Error("{}", error.what()));
  }
}
