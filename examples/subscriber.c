/* Each final result and status as a line of JSON, in C.
 *
 *     cc -o subscriber examples/subscriber.c -lzmq
 *     ./subscriber ipc://$XDG_RUNTIME_DIR/rtarray/events
 */
#include <stdio.h>
#include <zmq.h>

int main(int argc, char **argv) {
    void *socket = zmq_socket(zmq_ctx_new(), ZMQ_SUB);
    zmq_setsockopt(socket, ZMQ_SUBSCRIBE, "final", 5);
    zmq_setsockopt(socket, ZMQ_SUBSCRIBE, "status", 6);
    if (argc != 2 || zmq_connect(socket, argv[1]) != 0) {
        fprintf(stderr, "usage: %s ENDPOINT\n", argv[0]);
        return 2;
    }
    zmq_msg_t part;
    zmq_msg_init(&part);
    while (zmq_msg_recv(&part, socket, 0) >= 0) {
        if (!zmq_msg_more(&part)) { /* The first part is the type, and the last the JSON. */
            printf("%.*s\n", (int)zmq_msg_size(&part), (char *)zmq_msg_data(&part));
            fflush(stdout);
        }
    }
    return 1;
}
