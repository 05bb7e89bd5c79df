// Prints the prediction as JSON: node classify.js classifier.proto HOST:PORT TEXT
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

const [proto, target, text] = process.argv.slice(2);
const definition = loader.loadSync(proto, { keepCase: true, defaults: true, enums: String });
const { ClassifierService } = grpc.loadPackageDefinition(definition).glyphgate.v1;
const client = new ClassifierService(target, grpc.credentials.createInsecure());

client.Classify({ text }, { deadline: Date.now() + 30_000 }, (error, response) => {
  client.close();
  if (error) throw error;
  console.log(JSON.stringify(response.prediction));
});
