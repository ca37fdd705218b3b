#include "toolchain/kept.hpp"

#include "base/error.hpp"
#include "npu/soc.hpp"

namespace hexlm {
namespace {

fs::path fingerprint_file(const fs::path& package, std::string_view soc) {
  return failure_folder(package, soc) / "quantized.fingerprint";
}

}  // namespace

fs::path failure_folder(const fs::path& package, std::string_view soc) {
  const fs::path whole = fs::absolute(package).lexically_normal();
  return fmt::format("{}.{}.failed", (whole.has_filename() ? whole : whole.parent_path()).string(), soc);
}

fs::path kept_quantization(const fs::path& package, std::string_view soc) {
  return failure_folder(package, soc) / "quantized";
}

void keep_quantization(const PackageWriter& writer, std::string_view soc, const Provenance& provenance,
                       const std::string& fingerprint, Reporter& reporter) {
  const fs::path folder = kept_quantization(writer.destination(), soc);
  try {
    fs::remove_all(writer.folder() / build_file(soc, ""));
    PackageWriter kept(folder);
    fs::copy(writer.folder(), kept.folder(), fs::copy_options::recursive);
    fs::remove(fingerprint_file(writer.destination(), soc));
    kept.commit(provenance, reporter);
    write_file(fingerprint_file(writer.destination(), soc), fingerprint);
    reporter.note(fmt::format("the quantized model is kept in {}, where the same command finds it", folder.string()));
  } catch (const std::runtime_error& error) {
    // The fault matters more, and is yet to be reported.
    reporter.note(fmt::format("the quantized model could not be kept: {}", error.what()));
  }
}

std::optional<Package> find_kept_quantization(const fs::path& package, const std::string& fingerprint,
                                              Reporter& reporter) {
  for (const Soc& soc : known_socs()) {
    const fs::path file = fingerprint_file(package, soc.name);
    if (!fs::exists(file)) continue;
    const fs::path folder = kept_quantization(package, soc.name);
    if (read_file(file) != fingerprint) {
      reporter.note(
          fmt::format("{} was quantized from other files or options, and is not used. It goes when a compile for {} "
                      "ends, so move it if you want it",
                      folder.string(), soc.name));
      continue;
    }
    try {
      Package kept(folder);
      kept.check_hashes(kept.socs(), reporter);
      reporter.note(fmt::format("taking the quantization that a refused compile left in {}", folder.string()));
      return kept;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Cancelled) throw;
      reporter.note(fmt::format("the quantization that a refused compile left cannot be used: {}", error.what()));
    }
  }
  return std::nullopt;
}

void remove_kept_quantization(const fs::path& package, std::string_view soc) {
  if (fs::remove(fingerprint_file(package, soc))) fs::remove_all(kept_quantization(package, soc));
}

}  // namespace hexlm
