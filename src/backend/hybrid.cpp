#include "backend/hybrid.hpp"

namespace hexlm {

class HybridSequence final : public Sequence {
 public:
  HybridSequence(const Model& reader, const Model& writer, int context)
      : Sequence(writer.graph(), context),
        caches_(static_cast<int>(writer.graph().attention_nodes().size())),
        reader_{reader.start(context)},
        writer_{writer.start(context)},
        few_rows_(std::clamp(reader_.sequence->chunk_rows(0, context) - 1, 1, kGeneratedRows)) {}

 private:
  static constexpr int kGeneratedRows = 8;  // a token, and the guesses behind it

  struct Side {
    std::unique_ptr<Sequence> sequence;
    int rows = 0;  // that its cache holds; one of the two sides has all
  };

  int chunk_rows(int past, int waiting) const override {
    const int rows = reader_.sequence->chunk_rows(past, waiting);
    return rows > few_rows_ ? rows : writer_.sequence->chunk_rows(past, std::min(waiting, few_rows_));
  }

  void run(const Chunk& chunk, std::span<float> logits, Reporter& reporter) override {
    const bool reads = chunk.rows() > few_rows_;
    Side& own = reads ? reader_ : writer_;
    Side& other = reads ? writer_ : reader_;
    const Burst clocks = own.sequence->burst();
    for (int cache = 0; cache < caches_ && own.rows < chunk.past; ++cache) {
      own.sequence->write_cache(cache, own.rows, other.sequence->read_cache(cache, own.rows, chunk.past - own.rows));
    }
    other.rows = std::min(other.rows, chunk.past);
    own.rows = chunk.past;
    own.sequence->run(chunk, logits, reporter);
    own.rows += chunk.rows();
  }

  KvRows read_cache(int cache, int first, int rows) const override {
    return (writer_.rows >= first + rows ? writer_ : reader_).sequence->read_cache(cache, first, rows);
  }

  void write_cache(int cache, int first, const KvRows& rows) override {
    writer_.sequence->write_cache(cache, first, rows);
    writer_.rows = first + rows.keys.rows;
    reader_.rows = std::min(reader_.rows, first);
  }

  int caches_;
  Side reader_;
  Side writer_;
  int few_rows_;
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
