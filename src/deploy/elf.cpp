#include "deploy/device.hpp"

#include <elf.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace hexlm::deploy {
namespace {

template <class Record>
Record record_at(const Bytes& file, uint64_t offset) {
  Record record;
  std::memcpy(&record, file.slice(offset, sizeof(Record)).data(), sizeof(Record));
  return record;
}

std::vector<std::string> needed_by(const Bytes& file, const Elf64_Phdr& dynamic,
                                   const std::vector<Elf64_Phdr>& loaded) {
  std::vector<uint64_t> names;
  uint64_t strings = 0;
  for (uint64_t at = 0; at < dynamic.p_filesz; at += sizeof(Elf64_Dyn)) {
    const auto entry = record_at<Elf64_Dyn>(file, dynamic.p_offset + at);
    if (entry.d_tag == DT_NEEDED) names.push_back(entry.d_un.d_val);
    for (const Elf64_Phdr& segment : loaded) {
      const uint64_t within = entry.d_un.d_ptr - segment.p_vaddr;
      if (entry.d_tag == DT_STRTAB && within < segment.p_filesz) strings = segment.p_offset + within;
    }
  }
  std::vector<std::string> needed;
  for (const uint64_t name : names) {
    const std::string_view rest = file.text().substr(std::min<uint64_t>(strings + name, file.size()));
    needed.emplace_back(rest.substr(0, rest.find('\0')));
  }
  return needed;
}

}  // namespace

std::string_view name_of(Platform platform) {
  return std::array{"Android on AArch64", "Linux with glibc on AArch64", "the Hexagon DSP", "another kind of machine"}
      .at(static_cast<size_t>(platform));
}

Elf read_elf(const Bytes& file) {
  if (file.size() < sizeof(Elf64_Ehdr) || !file.text().starts_with(ELFMAG)) return {};
  const auto header = record_at<Elf64_Ehdr>(file, 0);  // the machine lies alike in a 32-bit one
  if (header.e_machine == EM_QDSP6) return {Platform::Dsp};
  if (header.e_machine != EM_AARCH64 || header.e_ident[EI_CLASS] != ELFCLASS64) return {};

  Elf elf{.alignment = UINT64_MAX};
  std::vector<Elf64_Phdr> loaded;
  Elf64_Phdr dynamic = {};
  for (uint64_t index = 0; index < header.e_phnum; ++index) {
    const auto segment = record_at<Elf64_Phdr>(file, header.e_phoff + index * header.e_phentsize);
    if (segment.p_type == PT_LOAD) elf.alignment = std::min(elf.alignment, loaded.emplace_back(segment).p_align);
    if (segment.p_type == PT_DYNAMIC) dynamic = segment;
  }
  elf.needed = needed_by(file, dynamic, loaded);
  // Bionic's C library has no version in its name.
  elf.platform = std::ranges::count(elf.needed, "libc.so") > 0 ? Platform::Android : Platform::Linux;
  return elf;
}

}  // namespace hexlm::deploy
