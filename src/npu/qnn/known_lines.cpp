#include "npu/qnn/library.hpp"

#include <array>

namespace hexlm::qnn {

const KnownLine* find_known_line(std::string_view log) {
  constexpr std::string_view kLpbq = "the HTP has 4-bit convolutions only with 16-bit activations on both sides";
  constexpr std::string_view kInt8 = "give this weight int8 in the recipe's overrides.";
  constexpr std::string_view kTooLarge = "the op's operands do not fit the NPU's own memory";
  constexpr std::string_view kSmaller = "use a smaller --chunk or --context, or --attention heads.";
  static constexpr std::array<KnownLine, 8> kLines = {{
      {"GroupedConv2d_w_scale", kLpbq, kInt8},
      {"pack_4bit_lpbq_weights", kLpbq, kInt8},
      {"not sufficiently tiled to fit in TCM", kTooLarge, kSmaller},
      {"greater than the TCM size", kTooLarge, kSmaller},
      {"backendValidateOpConfig", "QNN's validator does not take this op with these types and shapes"},
      {"no properties registered for", "the compiler has rewritten the op into one that this HTP lacks"},
      {"could not create op", "this HTP has no kernel for the op with these types and shapes"},
      {"hung for", "the compiler has taken many times what such a graph needs",
       "if this machine is only slow, raise --compiler-patience; else try another QNN release with --qnn."},
  }};
  for (const KnownLine& line : kLines) {
    if (log.find(line.text) != std::string_view::npos) return &line;
  }
  return nullptr;
}

}  // namespace hexlm::qnn
