#include "base/child_process.hpp"
#include "base/strings.hpp"
#include "cli/commands.hpp"
#include "cli/facts.hpp"
#include "npu/qnn/library.hpp"
#include "npu/qnn/metadata.hpp"
#include "npu/soc.hpp"

namespace hexlm::cli {
namespace {

void describe_binary(const qnn::Metadata& metadata, Facts& out) {
  constexpr size_t kShownTensors = 6;
  const Soc* soc = soc_with_id(metadata.soc_id);
  out.add("kind", "QNN context binary");
  out.add("qnn_version", metadata.qnn_version);
  out.add("soc", soc != nullptr ? std::string(soc->name) : fmt::format("number {}", metadata.soc_id));
  out.add("htp", metadata.htp, fmt::format("v{}", metadata.htp));
  out.json["graphs"] = Json::array();
  for (const qnn::GraphSignature& graph : metadata.graphs) {
    Json json = {{"name", graph.name},
                 {"spill_fill_bytes", graph.spill_fill_bytes},
                 {"vtcm_megabytes", graph.vtcm_megabytes},
                 {"hvx_threads", graph.hvx_threads}};
    out.text += fmt::format("graph {}, with {} HVX threads, {} MiB of VTCM and {} of spill-fill memory\n", graph.name,
                            graph.hvx_threads, graph.vtcm_megabytes, format_bytes(graph.spill_fill_bytes));
    const auto list = [&](const std::string& side, const std::vector<qnn::TensorSignature>& tensors) {
      json[side] = Json::array();
      for (const qnn::TensorSignature& tensor : tensors) {
        json[side].push_back({{"name", tensor.name}, {"type", tensor.type_name()}, {"dims", tensor.dims}});
        if (json[side].size() > kShownTensors) continue;
        out.text += fmt::format("  {:8} {} {} {}\n", json[side].size() == 1 ? side : "", tensor.name,
                                tensor.type_name(), format_shape({tensor.dims.begin(), tensor.dims.end()}));
      }
      if (tensors.size() > kShownTensors)
        out.text += fmt::format("  {:8} and {} more\n", "", tensors.size() - kShownTensors);
    };
    list("inputs", graph.inputs);
    list("outputs", graph.outputs);
    out.json["graphs"].push_back(std::move(json));
  }
}

}  // namespace

/// In a child process, since the file is from anywhere and the parser is not ours.
void inspect_binary(const Arguments& arguments, Console& console) {
  constexpr double kPatienceSeconds = 120;
  const fs::path folder = qnn::locate(arguments.load.qnn_folder);
  ChildProcess child("Qualcomm's QNN", [&](const ChildProcess::Packet& /*request*/) {
    Facts out;
    describe_binary(qnn::read_metadata(folder, map_file(arguments.model)), out);
    return ChildProcess::Packet{format_json(out.json), out.text};
  });
  Progress progress(console, "reading", 0);
  try {
    const ChildProcess::Packet reply = child.call({}, kPatienceSeconds, progress);
    print_result(arguments, console, parse_json(reply.at(0), "QNN's answer"), reply.at(1));
  } catch (const Error& error) {
    throw error.within(fmt::format("{} is no model's folder, .mllm file or QNN context binary", arguments.model));
  }
}

}  // namespace hexlm::cli
