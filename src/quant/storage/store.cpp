#include "quant/storage/storage.hpp"

#include <unistd.h>

#include <fstream>

#include "base/error.hpp"

namespace hexlm {

void WeightStore::replace(Weight& weight, const Matrix& values) const {
  if (values.rows == 1) {
    weight = float_weight(weight.name, values);
    return;
  }
  weight.format = WeightFormat::Float;
  weight.data = {DType::F32, {values.rows, values.columns}, mapped(std::as_bytes(std::span(values.values)))};
}

Weight WeightStore::on_disk(Weight weight) const {
  weight.data.data = mapped(weight.data.data.span());
  return weight;
}

Bytes WeightStore::mapped(std::span<const std::byte> bytes) const {
  const fs::path path = folder_ / fmt::format("hexlm-weight-{}", ::getpid());
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  file.close();
  if (!file) {
    fs::remove(path);
    throw Error("cannot write {}", path.string()).with_hint("this needs 5 bytes of free disk for each parameter.");
  }
  Bytes mapping = map_file(path);
  fs::remove(path);
  return mapping;
}

}  // namespace hexlm
