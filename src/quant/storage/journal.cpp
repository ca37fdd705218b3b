#include "quant/storage/storage.hpp"

#include "base/error.hpp"

namespace hexlm {
namespace {

constexpr const char* kHashTensor = "hash";

bool is_whole(const fs::path& file) {
  try {
    TensorMap tensors = read_safetensors(file);
    const auto hash = tensors.extract(kHashTensor);
    return !hash.empty() && hash.mapped().data.text() == hash_tensors(tensors);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::string hash_tensors(const TensorMap& tensors) {
  std::string summary;
  for (const auto& [name, tensor] : tensors) {
    summary += name + format_shape(tensor.shape) + hash_bytes(tensor.data.span());
    tensor.data.page_out();
  }
  return hash_text(summary);
}

Journal::Journal(const fs::path& folder, const std::string& fingerprint, Reporter& reporter)
    : folder_(folder / fingerprint) {
  if (!fs::exists(folder)) return;
  if (!fs::exists(folder_)) {
    reporter.note("starting afresh, since the unfinished run in this folder had other inputs");
    fs::remove_all(folder);
    return;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    const fs::path& file = entry.path();
    if (file.extension() == ".partial") {
      fs::remove(file);
    } else if (!is_whole(file)) {
      reporter.note(
          fmt::format("starting afresh, since {} of the unfinished run is damaged", file.filename().string()));
      fs::remove_all(folder);
      return;
    }
  }
  reporter.note("resuming the unfinished run in this folder");
}

bool Journal::has(const std::string& entry) const { return fs::exists(path_of(entry)); }

TensorMap Journal::read(const std::string& entry) const {
  if (!has(entry)) {
    throw Error("{} of an unfinished run is missing", path_of(entry).string())
        .with_hint("remove {}, and run again.", folder_.parent_path().string());
  }
  TensorMap tensors = read_safetensors(path_of(entry));
  tensors.erase(kHashTensor);
  return tensors;
}

void Journal::write(const std::string& entry, TensorMap tensors) const {
  const std::string hash = hash_tensors(tensors);
  tensors[kHashTensor] = {DType::U8, {std::ssize(hash)}, Bytes::copy_of(std::as_bytes(std::span(hash)))};
  fs::create_directories(folder_);
  write_safetensors(path_of(entry), tensors);
}

}  // namespace hexlm
