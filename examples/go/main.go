// The C library from Go, by cgo: a Go function as a tool, forks on goroutines, and a context that
// stops a run. With Ortet installed where pkg-config finds it:
//
//	go run .
package main

/*
#cgo pkg-config: ortet
#include <ortet.h>
#include <stdlib.h>

extern void answerCall(ortet_sandbox *box, ortet_call *call, void *user);
*/
import "C"

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"runtime"
	"sync"
	"time"
	"unsafe"
)

// The library's errors are the host's. Wrong guest code is a result.
func check(status C.ortet_status, err *C.ortet_error) {
	if status != C.ORTET_OK {
		log.Fatal(C.GoString(&err.message[0]))
	}
}

func text(span C.ortet_span) string {
	return C.GoStringN(span.data, C.int(span.length))
}

// Values cross most simply as JSON.
func decode(value *C.ortet_value, into any) error {
	var buffer C.ortet_buffer
	var err C.ortet_error
	if C.ortet_value_to_json(&buffer, value, &err) != C.ORTET_OK {
		return errors.New(C.GoString(&err.message[0]))
	}
	defer C.ortet_buffer_free(&buffer)
	return json.Unmarshal(C.GoBytes(unsafe.Pointer(buffer.data), C.int(buffer.length)), into)
}

var prices = map[string]int64{"tea": 4, "cake": 7}

//export answerCall
func answerCall(box *C.ortet_sandbox, call *C.ortet_call, _ unsafe.Pointer) {
	var args struct{ Item string }
	err := decode(call.args, &args)
	price, found := prices[args.Item]
	if err != nil || !found {
		kind, message := C.CString("LookupError"), C.CString("not for sale")
		defer C.free(unsafe.Pointer(kind))
		defer C.free(unsafe.Pointer(message))
		C.ortet_answer_error(box, call.id, kind, message, nil)
		return
	}
	answer := C.ortet_value{_type: C.ORTET_INT}
	*(*int64)(unsafe.Pointer(&answer.as)) = price // cgo shows a union as bytes
	C.ortet_answer(box, call.id, &answer, nil)
}

func grantPrices() *C.ortet_grants {
	name := C.CString("price")
	defer C.free(unsafe.Pointer(name))
	tool := &C.ortet_tool{size: C.sizeof_ortet_tool, name: name}
	tool.call = (*C.ortet_call_fn)(C.answerCall)
	// Go memory that C reaches through other Go memory must be pinned. The library copies it.
	var pins runtime.Pinner
	defer pins.Unpin()
	pins.Pin(tool)
	pins.Pin(&tool)
	options := C.ortet_grants_options{size: C.sizeof_ortet_grants_options, tools: &tool, tool_count: 1}
	var grants *C.ortet_grants
	var err C.ortet_error
	check(C.ortet_grants_new(&grants, &options, &err), &err)
	return grants
}

// run gives the value of the code's last expression as a REPL would show it, or the guest's error.
func run(ctx context.Context, box *C.ortet_sandbox, code string) (string, error) {
	source := C.CString(code)
	defer C.free(unsafe.Pointer(source))
	request := C.ortet_request{size: C.sizeof_ortet_request}
	request.code = C.ortet_span{data: source, length: C.size_t(len(code))}

	// An interrupt does nothing before the run has begun, so it is repeated. It must be over before
	// the sandbox is freed, which the unbuffered channel ensures.
	ended := make(chan struct{})
	defer func() { ended <- struct{}{} }()
	go func() {
		for {
			select {
			case <-ended:
				return
			case <-ctx.Done():
				C.ortet_interrupt(box)
				time.Sleep(10 * time.Millisecond)
			}
		}
	}()

	var result *C.ortet_result
	var err C.ortet_error
	check(C.ortet_run(&result, box, &request, &err), &err)
	defer C.ortet_result_free(result)
	switch {
	case result.error == nil:
		return text(result.text), nil
	case result.error.kind == C.ORTET_FAILED_INTERRUPTED:
		return "", ctx.Err()
	}
	return "", errors.New(text(result.error.message))
}

func main() {
	var err C.ortet_error
	var engine *C.ortet_runtime
	check(C.ortet_runtime_new(&engine, nil, &err), &err)
	defer C.ortet_runtime_free(engine)
	options := C.ortet_options{size: C.sizeof_ortet_options, grants: grantPrices()}
	defer C.ortet_grants_free(options.grants)
	var box *C.ortet_sandbox
	check(C.ortet_sandbox_new(&box, engine, &options, &err), &err)
	defer C.ortet_sandbox_free(box)

	setup := "basket = ['tea']\ndef total(): return sum(tools.price(item=x) for x in basket)"
	if _, failure := run(context.Background(), box, setup); failure != nil {
		log.Fatal(failure)
	}
	var base *C.ortet_snapshot
	check(C.ortet_sandbox_snapshot(&base, box, &err), &err)
	defer C.ortet_snapshot_free(base)

	codes := []string{"basket.append('cake'); total()", "basket.append('gold'); total()", "while True: basket.reverse()"}
	answers := make([]string, len(codes))
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	var group sync.WaitGroup
	for i := range codes {
		group.Add(1)
		go func(i int) {
			defer group.Done()
			var fork *C.ortet_sandbox
			var err C.ortet_error
			check(C.ortet_snapshot_fork(&fork, base, nil, &err), &err)
			defer C.ortet_sandbox_free(fork)
			var failure error
			if answers[i], failure = run(ctx, fork, codes[i]); failure != nil {
				answers[i] = "failed: " + failure.Error()
			}
		}(i)
	}
	group.Wait()
	for _, answer := range answers {
		fmt.Println("fork:", answer)
	}
	basket, _ := run(context.Background(), box, "basket")
	fmt.Println("parent:", basket)
}
