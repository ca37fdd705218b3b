#include "toolchain/compile_queue.hpp"

namespace hexlm {

qnn::IsolatedContext& CompileQueue::next(Reporter& reporter) {
  if (!started_.empty()) started_.pop_front();
  for (; !waiting_.empty() && std::ssize(started_) < at_once_; waiting_.pop_front())
    started_.emplace_back(target_, waiting_.front(), weights_, share_weights_);
  started_.at(0).finish_compiling(reporter);
  return started_.front();
}

int compilers_at_once(int threads, int64_t bytes_each, uint64_t available_bytes) {
  // The need is a prediction, and the checks and other programs want memory too.
  constexpr double kUsableShare = 0.8;
  const double fitting = kUsableShare * static_cast<double>(available_bytes) / static_cast<double>(bytes_each);
  return static_cast<int>(std::clamp<double>(fitting, 1, threads));
}

}  // namespace hexlm
