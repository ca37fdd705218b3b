#include <new>

#include "cli/commands.hpp"

int main(int count, char** words) {
  using hexlm::Error;
  using hexlm::ErrorKind;
  hexlm::cli::Console console;
  const auto fail = [&](const Error& error) {
    console.report(error);
    return error.kind() == ErrorKind::Usage ? 2 : error.kind() == ErrorKind::Unverified ? 3 : 1;
  };
  try {
    if (const auto arguments = hexlm::cli::parse_arguments(count, words, console))
      arguments->command(*arguments, console);
    return 0;
  } catch (const Error& error) {
    return fail(error);
  } catch (const std::bad_alloc&) {
    return fail(Error("out of memory").with_hint("a smaller --context needs less."));
  } catch (const std::exception& error) {
    return fail(Error("{}", error.what()));
  }
}
