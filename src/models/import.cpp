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

/// The weight's own, of values that have a row for each of the tensor's.
template <class T>
std::vector<T> rows_in(std::span<const T> values, const WeightSource& source, int count) {
  const size_t size = values.size() / source.tensor_rows;
  std::vector<T> own;
  own.reserve(count * size);
  for (int row = 0; row < count; ++row)
    std::ranges::copy(values.subspan(source.tensor_row(row) * size, size), std::back_inserter(own));
  return own;
}

class WeightReader {
 public:
  explicit WeightReader(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  void read(Weight& weight, const WeightSource& source, const std::string& name) {
    check_shape(source, name);
    if (std::optional<IntegerMatrix> integers = checkpoint_.read_integers(name)) {
      if (weight.columns < source.tensor_columns) throw Error("{} can be read only as floats", name);
      const auto keep_rows = [&]<class T>(std::vector<T>& values) { values = rows_in<T>(values, source, weight.rows); };
      keep_rows(integers->values);
      keep_rows(integers->block_scales);
      keep_rows(integers->channel_scales);
      for (float& scale : integers->channel_scales) scale *= source.adjustment.factor;
      integers->rows = weight.rows;
      weight = pack_weight(weight.name, *integers);
      return;
    }
    // The parts of a fused tensor follow one another, and reading it may mean computing it.
    if (name != last_name_) last_ = checkpoint_.read(name);
    last_name_ = name;
    const size_t row_bytes = source.tensor_columns * size_of(last_.dtype);
    const int rows = weight.rows * int64_t{weight.columns} / source.tensor_columns;  // a vector's are its elements
    weight.data = {last_.dtype,
                   {weight.rows, weight.columns},
                   source.run == 0 ? last_.data.slice(source.first_row * row_bytes, rows * row_bytes)
                                   : Bytes::copy_of(rows_in(last_.data.span(), source, rows))};
    if (!is_finite(weight.data)) {
      throw Error("{}: {} holds NaN or infinity", checkpoint_.path().string(), name)
          .with_hint("the training diverged, or a conversion to float16 overflowed; use an earlier or wider copy.");
    }
    weight.page_out();
    if (weight.rows > 1 && source.adjustment.factor == 1) return;
    Matrix adjusted = weight.to_matrix();
    for (float& value : adjusted.values) value = (value + source.adjustment.offset) * source.adjustment.factor;
    weight = float_weight(weight.name, adjusted);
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
    Weight& weight = blueprint.graph.weights[id];
    if (source.tensor.empty()) {
      weight = float_weight(weight.name, identity_matrix(weight.rows));
    } else {
      reader.read(weight, source, names.at(source.tensor));
    }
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
