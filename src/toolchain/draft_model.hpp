#pragma once

#include "toolchain/quantize.hpp"

namespace hexlm {

/// A small model on its way into the package of a large one, for which it guesses tokens.
class DraftModel {
 public:
  /// `name` is any kind of MODEL. Throws unless it has all the tokens of `codec`, if there is one.
  DraftModel(const std::string& name, const TextCodec* codec, Reporter& reporter);

  /// Its graph without data, for a plan.
  Graph outline();

  /// A checkpoint is quantized first, among the writer's unfinished work, by the default recipe and with the options'
  /// method and text. Throws FaultFound if it is incoherent.
  Package quantized(const QuantizeOptions& options, PackageWriter& writer, ThreadPool& pool, Reporter& reporter);

 private:
  Source source_;
};

/// Makes the package's weights the writer's draft model, in the place of any that it has. Null leaves it none.
void write_draft(const Package* draft, PackageWriter& writer);

}  // namespace hexlm
