// Any bytes, as any of a package's JSON files, give an Error or a value that is safe to use.
// A zero byte parts a graph from the program or the static graphs that are read against it.
#include "base/error.hpp"
#include "graph/print.hpp"
#include "package/documents.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hexlm;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view first = input.substr(0, input.find('\0'));
  const std::string_view second = input.substr(std::min(size, first.size() + 1));
  const auto attempt = [](const auto& read) {
    try {
      read();
    } catch (const Error&) {
      return;
    }
  };
  attempt([&] { format_document(parse_manifest(first, "manifest")); });
  attempt([&] {
    const Graph graph = parse_graph(first, "graph");
    format_graph(graph);
    attempt([&] { parse_build(second, "program", graph).program.schedule_for(0, 1, INT32_MAX); });
    attempt([&] { format_document(parse_static_graphs(second, "graphs", graph)); });
  });
  return 0;
}
