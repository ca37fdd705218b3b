#include "backend/backend.hpp"

namespace hexlm {

class HybridSequence final : public Sequence {
 public:
  HybridSequence(const Model& reader, const Model& writer, int context)
      : Sequence(writer.graph(), context),
        reader_(reader.start(context)),
        writer_(writer.start(context)),
        most_writer_rows_(std::clamp(reader_->chunk_rows(0, context) - 1, 1, kGeneratedRows)) {}

  Matrix read_state(StateId state, int first, int rows) const override {
    return active_->read_state(state, first, rows);
  }

  void write_state(StateId state, int first, const Matrix& rows) override {
    active_->write_state(state, first, rows);
    idle_rows_ = std::min(idle_rows_, first);
  }

 private:
  static constexpr int kGeneratedRows = 8;  // a token, and the guesses behind it

  Bytes pack_state(StateId state, int first, int rows) const override {
    return active_->pack_state(state, first, rows);
  }
  void unpack_state(StateId state, int first, int rows, const Bytes& packed) override {
    active_->unpack_state(state, first, rows, packed);
  }
  std::string state_format() const override { return active_->state_format(); }

  bool prepare_for(const std::string& format) override {
    active_ = format == reader_->state_format() ? reader_.get() : writer_.get();
    idle_rows_ = 0;
    return format == state_format();
  }

  int capacity(StateId state) const override { return std::min(reader_->capacity(state), writer_->capacity(state)); }

  int chunk_rows(int past, int waiting) const override {
    const int rows = reader_->chunk_rows(past, waiting);
    return rows > most_writer_rows_ ? rows : writer_->chunk_rows(past, std::min(waiting, most_writer_rows_));
  }

  void run(const Chunk& chunk, Reporter& reporter) override {
    Sequence& next = chunk.rows() > most_writer_rows_ ? *reader_ : *writer_;
    const Burst clocks = next.burst();
    idle_rows_ = std::min(idle_rows_, chunk.past);
    if (&next != active_) {
      for (StateId state = 0; state < states(); ++state) {
        const int first = std::max(idle_rows_, oldest_[state]);
        next.write_state(state, first, read_state(state, first, chunk.past - first));
      }
      active_ = &next;
      idle_rows_ = chunk.past;
    }
    next.run(chunk, reporter);
  }

  std::unique_ptr<Sequence> reader_;
  std::unique_ptr<Sequence> writer_;
  int most_writer_rows_;
  Sequence* active_ = writer_.get();  // the one that has all rows
  int idle_rows_ = 0;                 // the other lacks those from here on
};

namespace {

class HybridModel final : public Model {
 public:
  HybridModel(std::unique_ptr<Model> reader, std::unique_ptr<Model> writer)
      : reader_(std::move(reader)), writer_(std::move(writer)) {}

  const Graph& graph() const override { return writer_->graph(); }
  std::string_view backend() const override { return "hybrid"; }
  int max_context() const override { return std::min(reader_->max_context(), writer_->max_context()); }
  std::unique_ptr<Sequence> start(int context) const override {
    return std::make_unique<HybridSequence>(*reader_, *writer_, context);
  }

 private:
  std::unique_ptr<Model> reader_;
  std::unique_ptr<Model> writer_;
};

}  // namespace

std::unique_ptr<Model> make_hybrid_model(std::unique_ptr<Model> reader, std::unique_ptr<Model> writer) {
  return std::make_unique<HybridModel>(std::move(reader), std::move(writer));
}

}  // namespace hexlm
