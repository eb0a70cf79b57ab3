"""As much of IMAP and SMTP over TLS as Hermes needs. It serves /run/inbox.eml, and fills /run/outbox."""

import ssl
import threading
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

INBOX = Path("/run/inbox.eml")
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)


class Server(ThreadingTCPServer):
    def get_request(self):
        connection, address = super().get_request()
        return TLS.wrap_socket(connection, server_side=True), address


class Imap(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"* OK ready\r\n")
        for line in self.rfile:
            tag, command = line.lower().split(b" ", 1)
            mail = INBOX.read_bytes() if INBOX.exists() else b""
            answers = {
                b"capability": b"* CAPABILITY IMAP4rev1\r\n",
                b"select": b"* 0 EXISTS\r\n",
                b"uid search": b"* SEARCH 1\r\n" if mail else b"* SEARCH\r\n",
                b"uid fetch": b"* 1 FETCH (RFC822 {%d}\r\n%s)\r\n" % (len(mail), mail),
                b"logout": b"* BYE\r\n",
            }
            answer = next((text for start, text in answers.items() if command.startswith(start)), b"")
            self.wfile.write(answer + tag.upper() + b" OK done\r\n")


class Smtp(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if (verb := line[:4].upper()) == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                with open("/run/outbox", "ab") as outbox:
                    outbox.writelines(iter(self.rfile.readline, b".\r\n"))
            answers = {b"EHLO": b"250-lab\r\n250 AUTH PLAIN", b"AUTH": b"235 ok", b"QUIT": b"221 bye"}
            self.wfile.write(answers.get(verb, b"250 ok") + b"\r\n")


if __name__ == "__main__":
    TLS.load_cert_chain("/srv/mail.crt", "/srv/mail.key")
    threading.Thread(target=Server(("", 993), Imap).serve_forever).start()
    Server(("", 465), Smtp).serve_forever()
