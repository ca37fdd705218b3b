#include <array>

#include "text/templates/jinja/builtins.hpp"
#include "text/templates/jinja/operations.hpp"
#include "text/utf8.hpp"

// The global functions of Jinja, and those that transformers adds.
namespace hexlm::jinja {
namespace {

Dict entries_of_arguments(const Call& call) {
  Dict entries = call[0].is_given() ? call[0].dict() : Dict();
  call.budget.spend(entries.size());
  for (const auto& [name, value] : call.arguments.named) set_entry(entries, Value::string(name), value, call.budget);
  return entries;
}

Value make_namespace(const Call& call) {
  return Value::namespace_of(call.runtime.namespaces.emplace_back(entries_of_arguments(call)));
}

Value make_range(const Call& call) {
  const bool has_start = call[1].is_given();
  const int64_t stop = call[has_start ? 1 : 0].integer();
  const int64_t step = call.integer_or(2, 1);
  if (step == 0) throw Error("the step of a range is zero");
  List numbers;
  for (int64_t at = has_start ? call[0].integer() : 0; step > 0 ? at < stop : at > stop;) {
    check_item_count(numbers.size() + 1);
    numbers.emplace_back(at);
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return numbers;
}

Value raise_exception(const Call& call) {
  throw Error("the template refuses these messages: {}", to_text(call[0], call.budget).view());
}

Value strftime_now(const Call& call) {
  std::array<char, 256> written{};
  const size_t size =
      std::strftime(written.data(), written.size(), std::string(call[0].view()).c_str(), &call.runtime.now);
  std::string text;
  utf8::append_repaired(text, {written.data(), size});
  return Value::string(text, call[0].text().origin(0, call[0].text().size()));
}

constexpr Builtin kFunctions[] = {
    {"dict", "*", [](const Call& c) -> Value { return entries_of_arguments(c); }},
    {"namespace", "*", make_namespace},
    {"range", "start stop step", make_range},
    {"raise_exception", "message", raise_exception},
    {"strftime_now", "format", strftime_now},
};

}  // namespace

const Builtin* find_function(std::string_view name) { return find_builtin(kFunctions, name); }

}  // namespace hexlm::jinja
