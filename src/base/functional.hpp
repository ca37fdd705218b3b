#pragma once

#include <functional>
#include <vector>

namespace hexlm {

/// For alternatives that share a case. Unlike a plain `auto`, it leaves the compiler to notice a new one.
template <class T, class... Listed>
concept AnyOf = (std::is_same_v<T, Listed> || ...);

/// A visitor of a std::variant, made of one lambda for each alternative.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

/// What `function` makes of each element, in order.
template <class Range, class Function>
auto map_to_vector(const Range& range, const Function& function) {
  std::vector<std::decay_t<std::invoke_result_t<Function, decltype(*std::begin(range))>>> all;
  all.reserve(std::size(range));
  for (const auto& element : range) all.push_back(std::invoke(function, element));
  return all;
}

}  // namespace hexlm
