// Stacks that take turns on one thread.
#pragma once

#include "../kernel/abi.h"

#if defined(__x86_64__) && !defined(SIM_PORTABLE_FIBERS)

// Saves the registers that a call must preserve. swapcontext would also make a system call.
extern "C" void sim_switch_stack(void **from, void *to);
asm(R"(
  .pushsection .text
  .p2align 4
  .type sim_switch_stack, @function
sim_switch_stack:
  push %rbp
  push %rbx
  push %r12
  push %r13
  push %r14
  push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15
  pop %r14
  pop %r13
  pop %r12
  pop %rbx
  pop %rbp
  ret
  .popsection
)");

namespace sim {

class Fiber {
 public:
  // entry must never return. The stack's end lies on a 16-byte boundary.
  void prepare(Span stack, void (*entry)()) {
    constexpr int kSavedRegisters = 6;
    void **top = reinterpret_cast<void **>(stack.end);
    *--top = nullptr;  // where entry's return address would be
    *--top = reinterpret_cast<void *>(entry);
    top_ = top - kSavedRegisters;
  }

  void switch_to(Fiber &next) { sim_switch_stack(&top_, next.top_); }

 private:
  void *top_;
};

}  // namespace sim

#else

#include <ucontext.h>

namespace sim {

class Fiber {
 public:
  void prepare(Span stack, void (*entry)()) {
    getcontext(&context_);
    context_.uc_stack.ss_sp = reinterpret_cast<void *>(stack.begin);
    context_.uc_stack.ss_size = stack.end - stack.begin;
    context_.uc_link = nullptr;
    makecontext(&context_, entry, 0);
  }

  void switch_to(Fiber &next) { swapcontext(&context_, &next.context_); }

 private:
  ucontext_t context_;
};

}  // namespace sim

#endif
