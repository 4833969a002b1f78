// Works in a function whose symbol is mangled. It needs nothing of the C++ library.
namespace space {
template <class T> struct Box {
  __attribute__((noinline)) static void spin(T rounds) {
    for (volatile T done = 0; done < rounds;) done = done + 1;
  }
};
}  // namespace space

int main(int count, char **) { space::Box<long>::spin(count * 100000000L); }
