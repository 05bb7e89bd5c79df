"""Prints as JSON what an unchanged tritonclient sees: python triton_call.py HOST:PORT TEXT...

It has a process of its own, because it registers the same protobuf names as the server's stubs.
"""

import json
import sys

import numpy as np
import tritonclient.grpc as triton

target, *texts = sys.argv[1:]
client = triton.InferenceServerClient(target)
metadata = client.get_model_metadata("reviews")

tensor = triton.InferInput(metadata.inputs[0].name, [len(texts)], "BYTES")
tensor.set_data_from_numpy(np.array(texts, dtype=object))
result = client.infer("reviews", [tensor], parameters={"aggregation": "mean"})
chosen = client.infer("reviews", [tensor], outputs=[triton.InferRequestedOutput("label")])

seen = {
    "health": [client.is_server_live(), client.is_server_ready(), client.is_model_ready("reviews")],
    "server": client.get_server_metadata().name,
    "version": result.get_response().model_version,
    "chosen": [output.name for output in chosen.get_response().outputs],
    "outputs": {output.name: result.as_numpy(output.name).tolist() for output in metadata.outputs},
}
print(json.dumps(seen, default=bytes.decode))
