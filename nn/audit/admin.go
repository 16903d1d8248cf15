package audit

import (
	"context"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"dfs/rpc"
	"dfs/rpc/transport"
)

// actions names the calls that are recorded, by their gRPC methods.
var actions = map[string]string{
	"SetSettings": "config", "SetSafeMode": "safemode", "SetDuty": "duty", "Checkpoint": "checkpoint",
	"Backup": "backup", "RemoveNamenode": "remove-namenode", "Upgrade": "upgrade",
	"Invite": "invite", "Join": "join", "Renew": "renew", "Revoke": "revoke", "RotateAuthority": "rotate-authority",
	"IssueToken": "issue-token", "RevokeToken": "revoke-token",
}

// ServerOptions has a gRPC server record admins' actions, and attempts at them.
func (l *Log) ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			reply, err := handle(ctx, request)
			l.recordCall(ctx, info.FullMethod, subjectOf(request, reply), err)
			return reply, err
		}),
		grpc.ChainStreamInterceptor(func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			err := handle(server, stream)
			l.recordCall(stream.Context(), info.FullMethod, nil, err)
			return err
		}),
	}
}

// subjectOf returns what a call was about, without any key or token.
func subjectOf(request, reply any) proto.Message {
	if issued, ok := reply.(interface{ GetCredential() *rpc.Credential }); ok {
		return issued.GetCredential()
	}
	if _, secret := request.(*rpc.Token); secret {
		return nil
	}
	subject, _ := request.(proto.Message)
	return subject
}

func (l *Log) recordCall(ctx context.Context, method string, subject proto.Message, err error) {
	action := actions[path.Base(method)]
	if action == "" || rpc.CodeOf(err) == rpc.Code_NOT_LEADER {
		return
	}
	who := transport.Peer(ctx)
	event := &Event{Time: time.Now(), User: who.Name, UID: who.UID, Via: who.Principal(), Op: action}
	if subject != nil {
		text, _ := prototext.Marshal(subject)
		event.Detail = strings.Join(strings.Fields(string(text)), " ")
	}
	if err != nil {
		event.Error = rpc.AsError(err).Message
	}
	l.Record(event)
	l.FlushIfFull()
	if l != nil && err == nil {
		l.flushNow() // a replay of the edit log would not write this line again
	}
}
