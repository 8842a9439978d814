import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import io.fabric8.kubernetes.client.KubernetesClientException;
import java.util.Scanner;

/** Calls the cluster for each line of stdin, and prints the status. */
class Fabric8 {
    public static void main(String[] arguments) {
        var client = new KubernetesClientBuilder().build();
        for (var lines = new Scanner(System.in); lines.hasNextLine(); lines.nextLine()) {
            try {
                client.namespaces().list();
                System.out.println(200);
            } catch (KubernetesClientException error) {
                System.out.println(error.getCode());
            }
        }
    }
}
