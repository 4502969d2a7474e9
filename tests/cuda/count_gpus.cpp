// Prints how many GPUs Tenon finds. That it runs at all shows that a CUDA build needs no driver.

#include <tenon/device.h>

#include <iostream>

int main() { std::cout << tenon::cuda::device_count() << '\n'; }
