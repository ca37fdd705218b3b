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
  const fs::path path = folder_ / fmt::format("hexlm-weight-{}", ::getpid());
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(values.values.data()),
             std::ssize(values.values) * std::streamsize{sizeof(float)});
  file.close();
  if (!file) {
    fs::remove(path);
    throw Error("cannot write {}", path.string()).with_hint("this needs 4 bytes of free disk for each parameter.");
  }
  weight.format = WeightFormat::Float;
  weight.data = {DType::F32, {values.rows, values.columns}, map_file(path)};
  fs::remove(path);
}

}  // namespace hexlm
