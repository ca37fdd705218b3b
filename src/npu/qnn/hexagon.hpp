#pragma once

#include <deque>

#include "npu/memory.hpp"
#include "npu/qnn/clock_vote.hpp"
#include "npu/qnn/context.hpp"
#include "npu/qnn/shared_memory.hpp"

namespace hexlm::qnn {

/// A real NPU, with all the contexts of a build loaded. If the DSP restarts, they are loaded again and the launch is
/// repeated. Sequences lose nothing by that, since their memory is the host's.
class Hexagon final : public Device {
 public:
  /// Loads none of the program's binaries unless all of them fit this device and its QNN. It keeps room for one
  /// sequence of `length` rows, which is one of the program's lengths.
  Hexagon(const Target& target, Program program, int length, const std::vector<fs::path>& files, Reporter& reporter);
  ~Hexagon() override { unload(); }

  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override;
  std::shared_ptr<ProgramMemory> provide(const Program& program, int length) override;
  Burst burst() override;

 private:
  std::shared_ptr<ProgramMemory> allocate(int length);
  void share(const ProgramMemory& memory, int binary);
  std::vector<Setting> settings_for(int binary, size_t mapped_bytes) const;
  void load(Reporter& reporter);
  void unload();
  void with_contexts(Reporter& reporter, const std::function<void()>& work);
  std::shared_ptr<ClockVote> vote(bool afresh);

  Backend backend_;
  Program program_;
  std::vector<Binary> binaries_;
  std::map<std::string, int, std::less<>> homes_;  // each graph's binary
  SharedMemory shared_;

  std::mutex mutex_;  // for all below
  std::deque<Context> contexts_;
  std::vector<std::weak_ptr<ProgramMemory>> memories_;
  std::shared_ptr<ProgramMemory> reserved_;  // holds a sequence's room in the DSP's address space between sequences
  std::weak_ptr<ClockVote> vote_;
  bool was_refused_clocks_ = false;
  std::vector<std::string> notes_;  // that wait for a call with a reporter
};

}  // namespace hexlm::qnn
