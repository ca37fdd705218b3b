#include "npu/qnn/hexagon.hpp"

#include "base/error.hpp"

namespace hexlm::qnn {
namespace {

/// Contexts run one at a time, so one buffer serves what they all spill. The first gives its size.
Setting spill_fill_group(Handle first_context, uint64_t bytes) {
  const auto address = static_cast<uint64_t>(reinterpret_cast<uintptr_t>(first_context));
  return {.option = 2, .at_8 = uint32_t(address), .at_12 = uint32_t(address >> 32), .rest = {bytes}};
}

// With these, QNN chooses a protection domain that has room for the context's buffers too. Without the second it would
// count them once for each graph.
constexpr Setting kEstimateBuffers = {.option = 6, .at_8 = 1};
Setting most_mapped(size_t bytes) { return {.option = 17, .at_8 = static_cast<uint32_t>((bytes >> 20) + 1)}; }

}  // namespace

Hexagon::Hexagon(const Target& target, Program program, int length, const std::vector<fs::path>& files,
                 Reporter& reporter)
    : backend_(target), program_(std::move(program)), shared_(backend_) {
  for (const fs::path& file : files) {
    for (const GraphSignature& graph : binaries_.emplace_back(backend_, map_file(file)).metadata.graphs)
      homes_[graph.name] = static_cast<int>(binaries_.size()) - 1;
  }
  reserved_ = allocate(length);
  memories_ = {reserved_};
  with_contexts(reporter, [] {});
}

std::shared_ptr<ProgramMemory> Hexagon::allocate(int length) {
  return std::make_shared<ProgramMemory>(program_, length, std::bind_front(&SharedMemory::allocate, &shared_));
}

void Hexagon::share(const ProgramMemory& memory, int binary) {
  for (const BufferId id : program_.buffers_of(binary))
    shared_.share(memory.whole(id), memory[id], contexts_[binary].handle());
}

std::vector<Setting> Hexagon::settings_for(int binary, size_t mapped_bytes) const {
  uint64_t spill_fill_bytes = 0;
  for (const Binary& each : binaries_) {
    for (const GraphSignature& graph : each.metadata.graphs)
      spill_fill_bytes = std::max(spill_fill_bytes, graph.spill_fill_bytes);
  }
  std::vector<Setting> settings = {kEstimateBuffers, most_mapped(mapped_bytes)};
  if (binaries_.size() > 1 && spill_fill_bytes > 0)
    settings.push_back(spill_fill_group(binary == 0 ? nullptr : contexts_.front().handle(), spill_fill_bytes));
  return settings;
}

// QNN puts a context into the first domain with room, and its buffers must be mapped into the same one. So they are
// mapped before the next context can take their room.
void Hexagon::load(Reporter& reporter) {
  std::vector<std::shared_ptr<ProgramMemory>> in_use;
  for (const std::weak_ptr<ProgramMemory>& memory : memories_) {
    if (auto held = memory.lock()) in_use.push_back(std::move(held));
  }
  const Burst clocks = vote(/*afresh=*/true);
  Progress progress(reporter, "loading onto the NPU", std::ssize(binaries_));
  try {
    for (int binary = 0; binary < std::ssize(binaries_); ++binary) {
      size_t mapped_bytes = 0;
      for (const auto& memory : in_use) mapped_bytes += memory->mapped_bytes(binary);
      contexts_.emplace_back(backend_, binaries_[binary], settings_for(binary, mapped_bytes));
      for (const auto& memory : in_use) share(*memory, binary);
      progress.advance();
    }
  } catch (const NoRoom& error) {
    const size_t loaded = contexts_.size();
    unload();
    throw error
        .within(fmt::format("the NPU has no room for this build, with {} of its {} binaries loaded", loaded,
                            binaries_.size()))
        .with_hint("close other models, or compile with fewer graphs: `hexlm plan` shows what each domain holds.");
  } catch (...) {
    unload();
    throw;
  }
}

void Hexagon::unload() {
  shared_.withdraw_all();
  while (!contexts_.empty()) contexts_.pop_back();  // the first owns the spill-fill buffer
}

/// Work that meets a restart twice is probably its cause.
void Hexagon::with_contexts(Reporter& reporter, const std::function<void()>& work) {
  for (const bool may_repeat : {true, false}) {
    try {
      if (contexts_.empty()) load(reporter);
      work();
      break;
    } catch (const DspRestarted&) {
      unload();
      if (!may_repeat) throw;
      notes_.emplace_back("the DSP has restarted, so the model was loaded onto it again");
    }
  }
  if (&reporter == &Reporter::silent()) return;
  for (const std::string& note : std::exchange(notes_, {})) reporter.note(note);
}

void Hexagon::execute(std::string_view graph, const Ports& ports, Reporter& reporter) {
  const auto home = homes_.find(graph);
  if (home == homes_.end()) throw Error("no context binary has the graph {}", graph);
  const std::lock_guard lock(mutex_);
  with_contexts(reporter, [&] { contexts_[home->second].execute(graph, ports, &shared_); });
}

std::shared_ptr<ProgramMemory> Hexagon::provide(const Program& /*program*/, int length) {
  const std::lock_guard lock(mutex_);
  if (reserved_.use_count() == 1 && reserved_->length() == length) return reserved_;
  if (reserved_.use_count() == 1) reserved_.reset();
  std::shared_ptr<ProgramMemory> memory = allocate(length);
  try {
    with_contexts(Reporter::silent(), [&] {
      for (int binary = 0; binary < std::ssize(binaries_); ++binary) share(*memory, binary);
    });
  } catch (const NoRoom& error) {
    throw error.within(fmt::format("the NPU has no room for another KV cache of {} tokens", length))
        .with_hint("end another chat first, or give each a smaller context.");
  }
  std::erase_if(memories_, [](const std::weak_ptr<ProgramMemory>& earlier) { return earlier.expired(); });
  memories_.push_back(memory);
  if (reserved_ == nullptr) reserved_ = memory;
  return memory;
}

std::shared_ptr<ClockVote> Hexagon::vote(bool afresh) {
  std::shared_ptr<ClockVote> held = vote_.lock();
  if (held != nullptr && !afresh) return held;
  if (held == nullptr) vote_ = held = std::make_shared<ClockVote>(backend_);
  if (const auto refusal = held->cast(); refusal && !std::exchange(was_refused_clocks_, true))
    notes_.push_back("the NPU refuses the vote for its highest speed, so it may run slower: " + *refusal);
  return held;
}

Burst Hexagon::burst() {
  const std::lock_guard lock(mutex_);
  return vote(/*afresh=*/false);
}

}  // namespace hexlm::qnn
