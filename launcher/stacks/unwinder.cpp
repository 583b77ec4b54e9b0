#include "launcher/stacks/unwinder.h"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/shared_library.h"

namespace ramify::stacks {
namespace {

constexpr std::size_t max_depth = 1000;

// DWARF's numbers for the stack pointer, and then for the registers that a call preserves.
#if defined(__x86_64__)
constexpr std::array kept_registers{7, 3, 6, 12, 13, 14, 15};
#elif defined(__aarch64__)
constexpr std::array kept_registers{31, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29};
#else
constexpr std::array<int, 0> kept_registers{};
#endif

// elfutils' libdw is loaded only by the tracer, so a launch neither pays for it nor needs it.
struct Libdw : SharedLibrary {
  Libdw() : SharedLibrary("libdw.so.1") {}

#define RAMIFY_IMPORT(name) decltype(dwfl_##name)* name = find<decltype(dwfl_##name)>("dwfl_" #name)
  RAMIFY_IMPORT(begin);
  RAMIFY_IMPORT(end);
  RAMIFY_IMPORT(errmsg);
  RAMIFY_IMPORT(linux_proc_find_elf);
  RAMIFY_IMPORT(standard_find_debuginfo);
  RAMIFY_IMPORT(linux_proc_report);
  RAMIFY_IMPORT(report_end);
  RAMIFY_IMPORT(getmodules);
  RAMIFY_IMPORT(linux_proc_attach);
  RAMIFY_IMPORT(getthread_frames);
  RAMIFY_IMPORT(frame_pc);
  RAMIFY_IMPORT(addrmodule);
  RAMIFY_IMPORT(module_info);
  RAMIFY_IMPORT(module_addrinfo);
  RAMIFY_IMPORT(module_getsrc);
  RAMIFY_IMPORT(lineinfo);
#undef RAMIFY_IMPORT
};

const Libdw& libdw() {
  static const Libdw library;
  return library;
}

// libdw gives an errno, or -1 for an error of its own.
std::string libdw_error(int code) { return code > 0 ? errno_text(code) : libdw().errmsg(-1); }

// A rank in a container has other files at its libraries' paths than the tracer has. Each module's
// `data` is its process's id.
int find_elf(Dwfl_Module* module, void** data, const char* name, Dwarf_Addr base, char** file,
             Elf** elf) {
  const std::string own =
      fmt::format("/proc/{}/root{}", reinterpret_cast<std::intptr_t>(*data), name);
  const bool is_there = name[0] == '/' && access(own.c_str(), R_OK) == 0;
  return libdw().linux_proc_find_elf(module, data, is_there ? own.c_str() : name, base, file, elf);
}

void note_process_in_modules(Dwfl* session, std::intptr_t pid) {
  const auto note = [](Dwfl_Module*, void** data, const char*, Dwarf_Addr, void* id) -> int {
    *data = id;
    return DWARF_CB_OK;
  };
  libdw().getmodules(session, note, reinterpret_cast<void*>(pid), 0);
}

std::string demangle(std::string_view symbol) {
  std::string name(symbol.substr(0, symbol.find('@')));  // Without its version.
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : name;
}

// A register that no inner frame has saved keeps the value that it had there.
void read_registers(Dwfl_Frame* frame, std::vector<std::uint64_t>& values) {
  // This came with elfutils 0.188, and all else works without it.
  static const auto frame_reg =
      SharedLibrary("libdw.so.1").find<int(Dwfl_Frame*, unsigned, Dwarf_Word*)>("dwfl_frame_reg");
  if (!frame_reg) return;
  values.resize(kept_registers.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (Dwarf_Word value = 0; frame_reg(frame, kept_registers[i], &value) == 0) values[i] = value;
  }
}

}  // namespace

Result<Unwinder> Unwinder::open(pid_t pid, Detail detail) {
  unsetenv("DEBUGINFOD_URLS");  // Otherwise libdw asks a server about every rank's libraries.
  const Libdw& dw = libdw();
  if (!dw.has_all_symbols()) return fail("cannot load libdw.so.1. Install elfutils there");
  static const Dwfl_Callbacks with_lines{.find_elf = find_elf,
                                         .find_debuginfo = dw.standard_find_debuginfo};
  static const Dwfl_Callbacks without{.find_elf = find_elf,
                                      .find_debuginfo = [](auto...) { return -1; }};
  Dwfl* const session = dw.begin(detail == Detail::lines ? &with_lines : &without);
  Unwinder unwinder({session, dw.end}, detail);
  int error = session ? dw.linux_proc_report(session, pid) : -1;
  if (error == 0) error = dw.report_end(session, nullptr, nullptr);
  if (error == 0) note_process_in_modules(session, pid);
  if (error == 0) error = dw.linux_proc_attach(session, pid, true);
  if (error != 0) return fail("cannot read its memory map: {}", libdw_error(error));
  return unwinder;
}

Result<std::vector<RawFrame>> Unwinder::unwind(pid_t thread) const {
  const auto visit = [](Dwfl_Frame* frame, void* list) -> int {
    auto& found = *static_cast<std::vector<RawFrame>*>(list);
    Dwarf_Addr address = 0;
    bool was_interrupted = false;
    if (!libdw().frame_pc(frame, &address, &was_interrupted)) return DWARF_CB_ABORT;
    RawFrame next = found.empty() ? RawFrame() : found.back();
    // A return address lies after its call, and so maybe on another line or in another function.
    next.address = was_interrupted ? address : address - 1;
    read_registers(frame, next.registers);
    found.push_back(std::move(next));
    return found.size() < max_depth ? DWARF_CB_OK : DWARF_CB_ABORT;
  };
  std::vector<RawFrame> frames;
  // A complete walk often ends in an error too, because the outermost frame is not marked.
  libdw().getthread_frames(session_.get(), thread, visit, &frames);
  if (frames.empty()) return fail("cannot unwind it: {}", libdw_error(-1));
  return frames;
}

proto::StackFrame Unwinder::look_up(std::uint64_t address) const {
  const Libdw& dw = libdw();
  proto::StackFrame frame;
  Dwfl_Module* module = dw.addrmodule(session_.get(), address);
  if (!module) return frame;
  Dwarf_Addr start = 0;
  const std::string_view path =
      dw.module_info(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr);
  frame.set_module(std::filesystem::path(path).filename().string());
  if (path.starts_with("[vdso")) frame.set_module("vdso");  // libdw adds the pid to that name.

  GElf_Off offset = 0;
  GElf_Sym symbol;
  const char* name =
      dw.module_addrinfo(module, address, &offset, &symbol, nullptr, nullptr, nullptr);
  if (name) frame.set_function(demangle(name));

  int line = 0;
  Dwfl_Line* source = detail_ == Detail::lines ? dw.module_getsrc(module, address) : nullptr;
  if (const char* file =
          source ? dw.lineinfo(source, nullptr, &line, nullptr, nullptr, nullptr) : nullptr) {
    frame.set_file(std::filesystem::path(file).filename().string());
    frame.set_line(line);
  } else {
    frame.set_offset(name ? offset : address - start);
  }
  return frame;
}

}  // namespace ramify::stacks
