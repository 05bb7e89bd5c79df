"""Prints as JSON what an unchanged tritonclient sees: triton_call.py grpc|http HOST:PORT TEXT...

It has a process of its own, because it registers the same protobuf names as the server's stubs.
"""

import json
import sys
from importlib import import_module

import numpy as np

protocol, target, *texts = sys.argv[1:]
triton = import_module(f"tritonclient.{protocol}")
as_json = {"as_json": True} if protocol == "grpc" else {}
client = triton.InferenceServerClient(target)
metadata = client.get_model_metadata("reviews", **as_json)

tensor = triton.InferInput(metadata["inputs"][0]["name"], [len(texts)], "BYTES")
tensor.set_data_from_numpy(np.array(texts, dtype=object))
result = client.infer("reviews", [tensor], parameters={"aggregation": "mean"})
chosen = client.infer("reviews", [tensor], outputs=[triton.InferRequestedOutput("label")])
best = client.infer(
    "reviews", [tensor], outputs=[triton.InferRequestedOutput("scores", class_count=1)]
)

seen = {
    "classes": best.as_numpy("scores").tolist(),
    "health": [client.is_server_live(), client.is_server_ready(), client.is_model_ready("reviews")],
    "server": client.get_server_metadata(**as_json)["name"],
    "version": result.get_response(**as_json)["model_version"],
    "chosen": [output["name"] for output in chosen.get_response(**as_json)["outputs"]],
    "outputs": {one["name"]: result.as_numpy(one["name"]).tolist() for one in metadata["outputs"]},
}
print(json.dumps(seen, default=bytes.decode))
