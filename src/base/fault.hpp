#pragma once

#include <optional>
#include <string>

#include "base/error.hpp"
#include "base/json.hpp"

namespace hexlm {

enum class FaultKind {
  FloatModel,
  Weights,
  ClippedRange,
  CoarseRange,
  KvCache,
  Lowering,
  Compiler,
  Device,
  Task,
  Unexplained
};

/// "float_model", "weights", "clipped_range" and so on.
std::string_view name_of(FaultKind kind);

/// What verification has found to be wrong, and where.
struct Fault {
  FaultKind kind = FaultKind::Lowering;
  std::optional<int> layer;  // -1 is the embedding, and the number of layers the head
  std::string op;            // these two are empty if the fault lies in no single one
  std::string graph;
  std::string evidence;
  std::string remedy;
  bool in_tower = false;  // the layers are then the vision tower's
  bool in_draft = false;  // or the draft model's
  bool in_head = false;

  /// Such as "a clipped activation range".
  std::string_view title() const;

  /// "layer 3 of decode256_0, at model.layers.3.mlp.up_proj", or as much of that as is known.
  std::string place() const;

  std::string message() const;
};

/// The keys "verified", "failure" and "fault" of a failed verification.
Json failure_json(const Fault& fault);

/// An Error of kind Unverified, whose hint is the remedy.
class FaultFound : public Error {
 public:
  explicit FaultFound(Fault fault);

  const Fault& fault() const { return fault_; }

 private:
  Fault fault_;
};

}  // namespace hexlm
