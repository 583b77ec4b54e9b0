#include "launcher/stacks/unwinder.h"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>

#include <cstdlib>

#include "base/shared_library.h"
#include "base/text.h"

namespace ramify::stacks {
namespace {

constexpr std::size_t max_depth = 1000;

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

std::string base_name(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

std::string demangle(std::string_view symbol) {
  std::string name(symbol.substr(0, symbol.find('@')));  // Without its version.
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : name;
}

}  // namespace

Result<Unwinder> Unwinder::open(pid_t pid) {
  unsetenv("DEBUGINFOD_URLS");  // Otherwise libdw asks a server about every rank's libraries.
  const Libdw& dw = libdw();
  if (!dw.has_all_symbols()) return fail("cannot load libdw.so.1. Install elfutils there");
  static const Dwfl_Callbacks callbacks{.find_elf = dw.linux_proc_find_elf,
                                        .find_debuginfo = dw.standard_find_debuginfo};
  Unwinder unwinder;
  unwinder.session_.reset(dw.begin(&callbacks), dw.end);
  Dwfl* session = unwinder.session_.get();
  int error = session ? dw.linux_proc_report(session, pid) : -1;
  if (error == 0) error = dw.report_end(session, nullptr, nullptr);
  if (error == 0) error = dw.linux_proc_attach(session, pid, true);
  if (error != 0) return fail("cannot read its memory map: {}", libdw_error(error));
  return unwinder;
}

Result<std::vector<std::uint64_t>> Unwinder::walk(pid_t thread) const {
  using Addresses = std::vector<std::uint64_t>;
  const auto visit = [](Dwfl_Frame* frame, void* list) -> int {
    Addresses& found = *static_cast<Addresses*>(list);
    Dwarf_Addr address = 0;
    bool was_interrupted = false;
    if (!libdw().frame_pc(frame, &address, &was_interrupted)) return DWARF_CB_ABORT;
    // A return address lies after its call, and so maybe on another line or in another function.
    found.push_back(was_interrupted ? address : address - 1);
    return found.size() < max_depth ? DWARF_CB_OK : DWARF_CB_ABORT;
  };
  Addresses addresses;
  // A complete walk often ends in an error too, because the outermost frame is not marked.
  libdw().getthread_frames(session_.get(), thread, visit, &addresses);
  if (addresses.empty()) return fail("cannot unwind it: {}", libdw_error(-1));
  return addresses;
}

proto::StackFrame Unwinder::look_up(std::uint64_t address) const {
  const Libdw& dw = libdw();
  proto::StackFrame frame;
  Dwfl_Module* module = dw.addrmodule(session_.get(), address);
  if (!module) return frame;
  Dwarf_Addr start = 0;
  const std::string_view path =
      dw.module_info(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr);
  frame.set_module(path.starts_with("[vdso") ? "vdso" : base_name(path));  // libdw adds the pid.

  GElf_Off offset = 0;
  GElf_Sym symbol;
  const char* name =
      dw.module_addrinfo(module, address, &offset, &symbol, nullptr, nullptr, nullptr);
  if (name) frame.set_function(demangle(name));

  int line = 0;
  Dwfl_Line* source = dw.module_getsrc(module, address);
  if (const char* file =
          source ? dw.lineinfo(source, nullptr, &line, nullptr, nullptr, nullptr) : nullptr) {
    frame.set_file(base_name(file));
    frame.set_line(line);
  } else {
    frame.set_offset(name ? offset : address - start);
  }
  return frame;
}

}  // namespace ramify::stacks
