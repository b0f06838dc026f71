// Not Pyroscope, but its own generated Push handler, with Google's pprof parser behind it.
// It prints its address, then a line of JSON for each sample that arrives.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"

	"connectrpc.com/connect"
	"github.com/google/pprof/profile"
	push "github.com/grafana/pyroscope/api/gen/proto/go/push/v1"
	"github.com/grafana/pyroscope/api/gen/proto/go/push/v1/pushv1connect"
)

type pusher struct {
	pushv1connect.UnimplementedPusherServiceHandler
}

func show(labels map[string]string, parsed *profile.Profile) {
	for _, sample := range parsed.Sample {
		stack := []string{}
		for _, location := range sample.Location {
			for _, line := range location.Line {
				stack = append(stack, line.Function.Name)
			}
		}
		for i, kind := range parsed.SampleType {
			json.NewEncoder(os.Stdout).Encode(map[string]any{
				"labels": labels, "type": kind.Type, "stack": stack, "step": sample.Label["step"][0], "value": sample.Value[i],
			})
		}
	}
}

func (pusher) Push(_ context.Context, request *connect.Request[push.PushRequest]) (*connect.Response[push.PushResponse], error) {
	for _, series := range request.Msg.Series {
		labels := map[string]string{}
		for _, label := range series.Labels {
			labels[label.Name] = label.Value
		}
		for _, raw := range series.Samples {
			parsed, err := profile.ParseData(raw.RawProfile)
			if err != nil {
				return nil, connect.NewError(connect.CodeInvalidArgument, err)
			}
			show(labels, parsed)
		}
	}
	return connect.NewResponse(&push.PushResponse{}), nil
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s\n", listener.Addr())
	http.Handle(pushv1connect.NewPusherServiceHandler(pusher{}))
	log.Fatal(http.Serve(listener, nil))
}
