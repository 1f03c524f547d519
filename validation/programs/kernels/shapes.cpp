// Calls virtual functions, one in 4,096 of which throws through a destructor.
#include "kernel.h"
#include <memory>
#include <stdexcept>
#include <vector>

namespace {
struct Shape {
    double size;
    explicit Shape(int size) : size(size) {}
    virtual ~Shape() = default;
    virtual double area() const = 0;
};
struct Square : Shape {
    using Shape::Shape;
    double area() const override { return size * size; }
};
struct Strip : Shape {
    using Shape::Shape;
    double area() const override { return size * 0.3; }
};
struct Broken : Shape {
    using Shape::Shape;
    double area() const override { throw std::domain_error("no area"); }
};
struct Visit {
    long &visits;
    ~Visit() { visits++; }
};
__attribute__((noinline)) double measure(const Shape &shape, long &visits) {
    Visit visit{visits};
    return shape.area();
}
} // namespace

double kernel(long n, long rounds) {
    std::vector<std::unique_ptr<Shape>> shapes;
    uint64_t seed = 1;
    for (long i = 0; i < n; i++)
        if (i % 4096 == 0)
            shapes.push_back(std::make_unique<Broken>(0));
        else if (below(&seed, 8) == 0)
            shapes.push_back(std::make_unique<Strip>(i % 9));
        else
            shapes.push_back(std::make_unique<Square>(i % 9));
    double total = 0;
    long visits = 0, caught = 0;
    for (long round = 0; round < rounds; round++)
        for (const auto &shape : shapes)
            try {
                total += measure(*shape, visits);
            } catch (const std::domain_error &) {
                caught++;
            }
    return (long)total + visits + caught;
}
