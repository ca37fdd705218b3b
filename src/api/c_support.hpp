#pragma once

#include <hexlm/hexlm.h>

#include "api/bridge.hpp"
#include "base/json.hpp"

// What the C functions are made of.
struct hexlm_error : hexlm::api::Error {};  // NOLINT(readability-identifier-naming)

namespace hexlm {

api::Listener listener_for(const hexlm_listener* given);

/// For hexlm_json_free.
char* owned_json(const Json& json);

template <class T>
T* required(T* argument, const char* name) {
  if (argument == nullptr) throw Error("`{}` is null", name).with_kind(ErrorKind::Usage);
  return argument;
}

/// Only within a handler.
hexlm_error* caught_c_error() noexcept;

template <class Work>
hexlm_error* c_call(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return caught_c_error();
  }
}

template <class T, class Work>
hexlm_error* c_call(T* output, const Work& work) noexcept {
  return c_call([&] {
    *required(output, "the output") = {};
    *output = work();
  });
}

}  // namespace hexlm
