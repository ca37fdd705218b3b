#pragma once

#include <type_traits>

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

}  // namespace hexlm
