#pragma once

#include <string_view>

namespace hexlm::qnn {

/// Something that QNN's compiler logs when it fails, in plain words.
struct KnownLine {
  std::string_view text;
  std::string_view meaning;
  std::string_view remedy;  // empty if there is none but the usual
};

/// The most telling one that the log holds, or null.
const KnownLine* find_known_line(std::string_view log);

}  // namespace hexlm::qnn
