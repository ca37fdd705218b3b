#include "text/templates/jinja/builtins.hpp"

#include <algorithm>

#include "text/templates/jinja/operations.hpp"

namespace hexlm::jinja {
namespace {

std::vector<std::string_view> parameters_of(const Builtin& builtin) {
  std::vector<std::string_view> names;
  for (std::string_view rest = builtin.parameters; !rest.empty();) {
    names.push_back(rest.substr(0, rest.find(' ')));
    rest.remove_prefix(std::min(names.back().size() + 1, rest.size()));
  }
  return names;
}

void make_positional(Arguments& arguments, const Builtin& builtin) {
  const std::vector<std::string_view> names = parameters_of(builtin);
  if (arguments.positional.size() > names.size()) {
    throw Error("{} takes at most {} arguments, but got {}", builtin.name, names.size(), arguments.positional.size());
  }
  arguments.positional.resize(names.size());
  for (auto& [name, value] : std::exchange(arguments.named, {})) {
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end()) throw Error("{} takes no argument called {}", builtin.name, name);
    arguments.positional[found - names.begin()] = std::move(value);
  }
}

size_t bytes_in(const Value& value) { return value.is(Type::String) ? value.view().size() : 0; }

}  // namespace

const Value& Call::operator[](size_t index) const {
  static const Value left_out;
  return index < arguments.positional.size() ? arguments.positional[index] : left_out;
}

int64_t Call::integer_or(size_t index, int64_t fallback) const {
  return (*this)[index].is_given() ? (*this)[index].integer() : fallback;
}

std::optional<std::string_view> Call::optional_text(size_t index) const {
  return (*this)[index].is_given() ? std::optional((*this)[index].view()) : std::nullopt;
}

TracedText Call::printed() const { return to_text(self, budget); }

Value invoke(const Builtin& builtin, const Value& self, Arguments arguments, Runtime& runtime) {
  if (builtin.parameters != "*") make_positional(arguments, builtin);
  for (const Value& argument : arguments.positional) runtime.budget.spend_scanning(bytes_in(argument));
  Value result = builtin.run({self, std::move(arguments), runtime});
  runtime.budget.spend(1 + (result.is_list() ? result.list().size() : 0));
  runtime.budget.spend_scanning(bytes_in(self) + bytes_in(result));
  return result;
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::find_if(table.begin(), table.end(), [&](const Builtin& entry) { return entry.name == name; });
  return found == table.end() ? nullptr : &*found;
}

}  // namespace hexlm::jinja
