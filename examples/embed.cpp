// The C library from C++17: owning handles, a lambda as a tool, and forks on threads.
//
//   c++ -std=c++17 -pthread embed.cpp $(pkg-config --cflags --libs ortet) && ./a.out
#include <ortet.h>

#include <atomic>
#include <future>
#include <iostream>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace {

template <auto free> struct Freer {
    template <class T> void operator()(T *handle) const {
        free(handle);
    }
};
template <class T, auto free> using Owned = std::unique_ptr<T, Freer<free>>;
using Runtime = Owned<ortet_runtime, ortet_runtime_free>;
using Grants = Owned<ortet_grants, ortet_grants_free>;
using Sandbox = Owned<ortet_sandbox, ortet_sandbox_free>;
using Snapshot = Owned<ortet_snapshot, ortet_snapshot_free>;
using Result = Owned<ortet_result, ortet_result_free>;

// Each function that makes something takes `out` first and `err` last.
template <class Handle, class Function, class... Arguments>
Handle make(Function function, Arguments... arguments) {
    typename Handle::pointer made;
    ortet_error err;
    if (function(&made, arguments..., &err) != ORTET_OK)
        throw std::runtime_error(err.message);
    return Handle(made);
}

template <class Options> Options sized() {
    Options options{};
    options.size = sizeof options;
    return options;
}

// Wrong guest code is a result, and throws nothing.
std::string run(const Sandbox &box, std::string_view code) {
    auto request = sized<ortet_request>();
    request.code = {code.data(), code.size()};
    request.timeout = 2;
    auto result = make<Result>(ortet_run, box.get(), &request);
    if (result->error && result->error->kind == ORTET_FAILED_TIMEOUT)
        return "timed out";
    ortet_span text = result->error ? result->error->message : result->text;
    return (result->ok ? "" : "failed: ") + std::string(text.data, text.data + text.length);
}

struct Shop {
    std::map<std::string, int64_t, std::less<>> prices{{"tea", 4}, {"cake", 7}};
    std::atomic<int> calls{0}; // Forks on different threads call at once.
};

Grants grant_prices(Shop &shop) {
    auto tool = sized<ortet_tool>();
    tool.name = "price";
    tool.user = &shop;
    // No exception may pass through the library.
    tool.call = [](ortet_sandbox *box, const ortet_call *call, void *user) noexcept {
        Shop &asked = *static_cast<Shop *>(user);
        asked.calls++;
        const ortet_value *item = ortet_value_get(call->args, "item");
        auto found = item && item->type == ORTET_STRING
                         ? asked.prices.find(std::string_view(item->as.data, item->length))
                         : asked.prices.end();
        if (found == asked.prices.end()) {
            ortet_answer_error(box, call->id, "LookupError", "not for sale", nullptr);
            return;
        }
        ortet_value price{};
        price.type = ORTET_INT;
        price.as.integer = found->second;
        ortet_answer(box, call->id, &price, nullptr);
    };
    const ortet_tool *tools[] = {&tool};
    auto options = sized<ortet_grants_options>();
    options.tools = tools;
    options.tool_count = 1;
    return make<Grants>(ortet_grants_new, &options);
}

} // namespace

int main() try {
    Shop shop;
    auto runtime = make<Runtime>(ortet_runtime_new, nullptr);
    auto grants = grant_prices(shop);
    auto options = sized<ortet_options>();
    options.grants = grants.get();
    auto box = make<Sandbox>(ortet_sandbox_new, runtime.get(), &options);
    run(box, "basket = ['tea']\ndef total(): return sum(tools.price(item=x) for x in basket)");
    auto base = make<Snapshot>(ortet_sandbox_snapshot, box.get());

    std::vector<std::future<std::string>> answers;
    for (const char *code : {"basket.append('cake'); total()", "basket.append('gold'); total()",
                             "while True: basket.reverse()"})
        answers.push_back(std::async(std::launch::async, [&base, code] {
            return run(make<Sandbox>(ortet_snapshot_fork, base.get(), nullptr), code);
        }));
    for (auto &answer : answers)
        std::cout << "fork: " << answer.get() << '\n';
    std::cout << "parent: " << run(box, "basket") << ", after " << shop.calls << " tool calls\n";
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
