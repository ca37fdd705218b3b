#include "models/import.hpp"

#include "base/error.hpp"
#include "models/families.hpp"

namespace hexlm {
namespace {

template <class Bits>
bool has_full_exponent(const Bytes& data, Bits exponent) {
  bool found = false;
  for (const Bits bits : data.as<Bits>()) found |= (bits & exponent) == exponent;
  return found;
}

bool is_finite(const Tensor& tensor) {
  if (tensor.dtype == DType::F32) return !has_full_exponent<uint32_t>(tensor.data, 0x7F800000);
  return !has_full_exponent<uint16_t>(tensor.data, tensor.dtype == DType::F16 ? 0x7C00 : 0x7F80);
}

template <class T>
void keep_rows(std::vector<T>& values, int all, int first, int count) {
  const size_t row = values.size() / all;
  values = std::vector<T>(values.begin() + first * row, values.begin() + (first + count) * row);
}

class WeightReader {
 public:
  explicit WeightReader(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  void read(Weight& weight, const WeightSource& source, const std::string& name) {
    check_shape(source, name);
    if (std::optional<IntegerMatrix> integers = checkpoint_.read_integers(name)) {
      keep_rows(integers->values, source.tensor_rows, source.first_row, weight.rows);
      keep_rows(integers->block_scales, source.tensor_rows, source.first_row, weight.rows);
      keep_rows(integers->channel_scales, source.tensor_rows, source.first_row, weight.rows);
      integers->rows = weight.rows;
      weight = pack_weight(weight.name, *integers);
      return;
    }
    // The parts of a fused tensor follow one another, and reading it may mean computing it.
    if (name != last_name_) last_ = checkpoint_.read(name);
    last_name_ = name;
    const size_t row_bytes = source.tensor_columns * size_of(last_.dtype);
    weight.data = {last_.dtype,
                   {weight.rows, weight.columns},
                   last_.data.slice(source.first_row * row_bytes, size_of(last_.dtype) * weight.rows * weight.columns)};
    if (!is_finite(weight.data)) {
      throw Error("{}: {} holds NaN or infinity", checkpoint_.path().string(), name)
          .with_hint("the training diverged, or a conversion to float16 overflowed; use an earlier or wider copy.");
    }
    weight.page_out();
    if (weight.rows > 1) return;
    Matrix vector = weight.to_matrix();
    for (float& value : vector.values) value = (value + source.adjustment.offset) * source.adjustment.factor;
    weight = float_weight(weight.name, vector);
  }

 private:
  /// A convolution's kernel has more dimensions, and some files have none.
  void check_shape(const WeightSource& source, const std::string& name) const {
    const Shape found = checkpoint_.shape_of(name);
    const Shape wanted = source.shape();
    const bool has_rows = found.size() == 1 || (!found.empty() && found[0] == source.tensor_rows) || wanted.size() == 1;
    if (has_rows && element_count(found) == element_count(wanted)) return;
    throw Error("{}: {} is {}, but {} implies {}", checkpoint_.path().string(), name, format_shape(found),
                checkpoint_.config().source(), format_shape(wanted))
        .with_hint("check that the config belongs to these weights.");
  }

  const Checkpoint& checkpoint_;
  std::string last_name_;
  Tensor last_;
};

/// A tied table may be saved under either name or both.
void resolve_tying(Blueprint& blueprint, const Checkpoint& checkpoint, TensorNames& names) {
  const std::string head_name = "lm_head.weight";
  Graph& graph = blueprint.graph;
  WeightId& head = std::get<Linear>(graph.nodes.back().op).weight;
  if (head != graph.embedding_table() || !names.contains(head_name)) return;
  const Weight table = graph.weights[head];
  const std::string saved_head = names.at(head_name);
  const std::string saved_table = names.emplace(table.name, saved_head).first->second;

  if (checkpoint.storage_of(saved_head) != checkpoint.storage_of(saved_table)) {
    // A quantized export rounds its two copies differently, and each is then the right one for its use.
    head = static_cast<WeightId>(graph.weights.size());
    graph.weights.push_back({head_name, table.rows, table.columns});
    blueprint.sources.push_back({head_name, 0, table.rows, table.columns});
    return;
  }
  if (saved_head != saved_table &&
      checkpoint.read(saved_head).data.text() != checkpoint.read(saved_table).data.text()) {
    throw Error("{}: {} differs from {}, but tie_word_embeddings is true", checkpoint.path().string(), saved_head,
                saved_table)
        .with_hint("set tie_word_embeddings to false in config.json if the head was trained on its own.");
  }
  names.erase(head_name);
}

Graph read_weights(Blueprint blueprint, const Checkpoint& checkpoint, const TensorNames& names, Reporter& reporter) {
  WeightReader reader(checkpoint);
  Progress progress(reporter, "reading weights", std::ssize(blueprint.sources));
  for (size_t id = 0; id < blueprint.sources.size(); ++id) {
    const WeightSource& source = blueprint.sources[id];
    reader.read(blueprint.graph.weights[id], source, names.at(source.tensor));
    progress.advance();
  }
  return std::move(blueprint.graph);
}

}  // namespace

Graph import_model(const Checkpoint& checkpoint, Reporter& reporter) {
  Blueprint blueprint = describe_model(checkpoint.config());
  TensorNames names = index_tensors(checkpoint);
  resolve_tying(blueprint, checkpoint, names);
  check_tensors_match(blueprint, checkpoint, names);
  if (const auto tower = describe_tower(checkpoint.config())) check_tensors_match(tower->blueprint, checkpoint, names);
  return read_weights(std::move(blueprint), checkpoint, names, reporter);
}

Graph import_tower(const Checkpoint& checkpoint, Reporter& reporter) {
  Blueprint blueprint = describe_tower(checkpoint.config()).value().blueprint;
  const TensorNames names = index_tensors(checkpoint);
  check_tensors_match(blueprint, checkpoint, names);
  return read_weights(std::move(blueprint), checkpoint, names, reporter);
}

}  // namespace hexlm
