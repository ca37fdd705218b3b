// A hollow binary has a real one's size and graphs, and computes nothing. It begins with text:
//
//   hollow SOC HTP MEMORY_TYPE
//   GRAPH INPUTS OUTPUTS        for each graph, and then for each of its tensors:
//   NAME BITS ROWS COLUMNS
#include <deque>
#include <sstream>
#include <vector>

#include "proxy.hpp"

namespace stand_in {
namespace {

Pointer zeros(size_t bytes) {
  static std::deque<std::vector<char>> kept;
  return kept.emplace_back(bytes).data();
}

Pointer lasting(const std::string& text) { return std::strcpy(zeros(text.size() + 1), text.c_str()); }

Pointer read_tensors(std::istream& words, uint32_t count, uint32_t memory_type) {
  Pointer all = zeros(count * kTensorBytes);
  for (Pointer tensor = all; tensor < all + count * kTensorBytes; tensor += kTensorBytes) {
    std::string name;
    int bits = 0;
    auto* dims = reinterpret_cast<uint32_t*>(zeros(8));
    words >> name >> bits >> dims[0] >> dims[1];
    at<Pointer>(tensor, 16) = lasting(name);
    at<uint32_t>(tensor, 32) = bits == 8 ? 0x408 : 0x416;
    at<uint32_t>(tensor, 80) = 2;
    at<uint32_t*>(tensor, 88) = dims;
    at<uint32_t>(tensor, 96) = memory_type;
  }
  return all;
}

}  // namespace

Pointer describe_hollow(const void* blob, uint64_t size) {
  constexpr std::string_view kMark = "hollow ";
  constexpr size_t kMostGraphs = 64;
  const std::string_view bytes(static_cast<const char*>(blob), size);
  if (!bytes.starts_with(kMark)) return nullptr;
  std::istringstream words(std::string(bytes.substr(kMark.size(), bytes.find('\0') - kMark.size())));
  Pointer info = zeros(144);
  at<uint32_t>(info, 0) = 3;
  Pointer chip = at<Pointer>(info, 128) = zeros(8);
  uint32_t memory_type = 0;
  words >> at<uint32_t>(info, 136) >> at<uint32_t>(chip, 4) >> memory_type;
  Pointer graph = at<Pointer>(info, 104) = zeros(kMostGraphs * kGraphBytes);
  for (std::string name; words >> name >> at<uint32_t>(graph, 16) >> at<uint32_t>(graph, 32); graph += kGraphBytes) {
    ++at<uint32_t>(info, 96);
    at<uint32_t>(graph, 0) = 3;
    at<Pointer>(graph, 8) = lasting(name);
    at<Pointer>(graph, 24) = read_tensors(words, at<uint32_t>(graph, 16), memory_type);
    at<Pointer>(graph, 40) = read_tensors(words, at<uint32_t>(graph, 32), memory_type);
    at<uint32_t>(at<Pointer>(graph, 72) = zeros(40), 16) = 8 << 20;
  }
  return info;
}

}  // namespace stand_in
